"""`sql_check`: predicts what a statement will do, and reads the database to see that it did."""
