"""The store: the database in which calls, approvals and checkpoints outlive the process."""
