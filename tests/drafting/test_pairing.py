"""Which read a draft gives each write, over tools named in many styles."""

import pytest

from tests.support.tool_lists import Draft, tool, tools

# Each set has, after its tools, the read of every write that must have a check. No other may.
SETS = {
    "retail": (
        """calculate(expression) think(thought) find_user_id_by_email(email)
        get_order_details(order_id) get_product_details(product_id) get_user_details(user_id)
        list_all_product_types() cancel_pending_order(order_id, reason)
        modify_pending_order_address(order_id, city) modify_user_address(user_id, city)
        send_certificate(user_id, amount:number) transfer_to_human_agents(summary)""",
        {
            "cancel_pending_order": "get_order_details(order_id)",
            "modify_pending_order_address": "get_order_details(order_id)",
            "modify_user_address": "get_user_details(user_id)",
        },
    ),
    "travel": (
        """search_flights(origin, date) book_flight(origin, date) list_all_airports()
        list_rooms() get_room_bookings(room_id) book_room(room_id, date)""",
        {"book_room": "get_room_bookings(room_id)"},
    ),
    "transfers": (
        """get_account(account_id) transfer_funds(from_account_id, to_account_id, amount:number)
        get_employee(employee_id) transfer_employee(employee_id, team) kv_get(key) kv_del(key)""",
        {
            "transfer_employee": "get_employee(employee_id)",
            "kv_del": "kv_get(key)",
        },
    ),
    "camel case": (
        """getTicket(ticketId) listTickets(status?) createTicket(title) resetPassword(userId)
        updateTicket(ticketId, status?) addComment(ticketId, body) listComments(ticketId)
        addLabel(ticketId, label) addWorklog(ticketId, hours) getUser(userId) unblockUser(userId)
        addUserToGroup(userId, groupId) listGroupMembers(groupId)""",
        {
            "createTicket": "listTickets()",
            "updateTicket": "getTicket(ticketId)",
            "addComment": "listComments(ticketId)",
            "addLabel": "getTicket(ticketId)",
            "unblockUser": "getUser(userId)",
            "addUserToGroup": "listGroupMembers(groupId)",
        },
    ),
    "verb last": (
        """contacts.list() contacts.get(id) contacts.create(name) contacts.update(id, name?)
        deals.get(id) deals.update_stage(id, stage) comments.list() posts.publish(id)""",
        {
            "contacts.create": "contacts.list()",
            "contacts.update": "contacts.get(id)",
            "deals.update_stage": "deals.get(id)",
        },
    ),
    "two servers": (
        """wiki_get_page(page_id) site_get_page(page_id) site_update_page(page_id, title)
        blog_update_page(page_id, title) slack_post_message(channel_id, text) slack_get_me()
        slack_get_channel_history(channel_id, limit?) slack_add_reaction(channel_id, emoji)""",
        {
            "site_update_page": "site_get_page(page_id)",
            "slack_post_message": "slack_get_channel_history(channel_id)",
        },
    ),
    "a scope in every tool": (
        """get_repository(repo) get_issue(repo, number) list_issues(repo, state?)
        create_issue(repo, title, state?) update_issue(repo, number, title?)
        update_hook(repo, hook_id, url) search_issues(query)""",
        {"create_issue": "list_issues(repo)", "update_issue": "get_issue(repo, number)"},
    ),
    "shop": (
        """get_account(account_id) change_plan(account_id, plan) get_cart(cart_id) get_item(item_id)
        add_item(cart_id, item_id) remove_from_cart(cart_id, item_id) get_order(id)
        cancel_order(order_id) update_coupon(id, rate) create_ticket(account_id, text)
        search_customers(query) create_customer(name, city)""",
        {
            "change_plan": "get_account(account_id)",
            "add_item": "get_cart(cart_id)",
            "remove_from_cart": "get_cart(cart_id)",
            "cancel_order": "get_order(id=order_id)",
            "create_customer": "search_customers(query=name)",
        },
    ),
    "mail": (
        """get_draft_emails() get_unread_emails() get_sent_emails() get_current_day()
        send_email(to, subject) delete_email(email_id) read_inbox(user)
        send_direct_message(recipient, body)""",
        {"send_email": "get_sent_emails()", "send_direct_message": "read_inbox(user=recipient)"},
    ),
    "files": (
        """get_file_info(path) read_media_file(path)
        read_file(path) - Deprecated.
        read_text_file(path) write_file(path, content) move_file(source, destination)""",
        {"write_file": "read_text_file(path)", "move_file": "get_file_info(path=destination)"},
    ),
    "nouns that are verbs": (
        """list_posts() create_post(title) get_lists(board_id) create_list(board_id, name)
        flag_list() flag_get(key) flag_set(key, enabled:boolean)""",
        {
            "create_post": "list_posts()",
            "create_list": "get_lists(board_id)",
            "flag_set": "flag_get(key)",
        },
    ),
    "operations of a web API": (
        """read_item_items__item_id__get(item_id) update_item_items__item_id__put(item_id, name)
        list_items_items__get() create_item_items__post(name)""",
        {
            "update_item_items__item_id__put": "read_item_items__item_id__get(item_id)",
            "create_item_items__post": "list_items_items__get()",
        },
    ),
    "what is assigned": (
        """get_role(role_id) get_user_profile(user_id) assign_role(user_id, role_id)
        get_ticket(ticket_id) assign_ticket(ticket_id, user_id)""",
        {"assign_role": "get_user_profile(user_id)", "assign_ticket": "get_ticket(ticket_id)"},
    ),
    "one before all": (
        """list_users() get_user_info(user_id) update_user(user_id, city) get_stats()
        list_devices() get_device_state(device_id) turn_on(device_id) set_mode(mode)""",
        {"update_user": "get_user_info(user_id)", "turn_on": "get_device_state(device_id)"},
    ),
    "reads that hold a write's verb": (
        """get_order(order_id) list_shops() track_order(order_id) order_status(order_id)
        can_cancel_order(order_id) process_refund(order_id, amount:number)""",
        {"process_refund": "get_order(order_id)"},
    ),
    "an optional place": (
        "get_pod(name, namespace?, verbose?) delete_pod(name, namespace?, verbose?)",
        {"delete_pod": "get_pod(name, namespace)"},
    ),
    "a copy leaves the original alone": (
        """get_page(page_id) list_pages() duplicate_page(page_id) get_file_info(path)
        copy_file(path, destination)""",
        {"duplicate_page": "list_pages()"},
    ),
    "an optional key": ("get_note(note_id) list_tags() save_note(note_id?, text)", {}),
    "another type": ("get_notes(id:array) list_tags() update_note(id, text)", {}),
    "the only read": ("get_room() set_brightness(level)", {}),
    "the whole state": ("get_state() set_brightness(level)", {"set_brightness": "get_state()"}),
    "one page of a list": ("list_notes(page?) create_note(text)", {}),
    "the newest of a list": (
        "list_recent_notes(limit?) create_note(text)",
        {"create_note": "list_recent_notes()"},
    ),
    "a catalogue": ("list_issue_fields(repo) update_issue(repo, title?, issue_fields?)", {}),
    "whoever is signed in": ("get_user() list_tags() update_user(user_id, city)", {}),
    "an optional part": (
        "read_range(path, range?) clear_range(path, range)",
        {"clear_range": "read_range(path, range)"},
    ),
    "an optional parameter that may matter": ("get_sheet(id, cell?) set_sheet(id, cell, v)", {}),
    "a read by its description alone": ("next_job(id) - Gets a job.\nupdate_job(id, state)", {}),
    "only a clock": ("get_time() set_brightness(level)", {}),
    "code is never passed on": ("read_query(query) write_query(query)", {}),
}


@pytest.mark.parametrize(("signatures", "expected"), SETS.values(), ids=SETS)
def test_a_write_is_paired_with_the_read_of_what_it_names(tmp_path, signatures, expected):
    assert Draft(tmp_path, tools(signatures)).reads() == expected


@pytest.mark.parametrize(
    ("name", "description", "hint", "is_read"),
    [
        ("GET /orders/{id}", "", None, True),
        ("mcp__shop__getOrder", "", None, True),
        ("order_get", "", None, True),
        ("get_refund_requests", "", None, True),
        ("directory_tree", "Returns a tree.", None, True),
        ("exchange_rate", "Get today's rate.", None, True),
        ("order_lookup", "", None, True),
        ("git_log", "", True, True),
        ("get_token", "", False, False),
        ("get_or_create_user", "", None, False),
        ("search_and_replace", "", None, False),
        ("search_replace", "", None, False),
        ("fetch_update_user", "", None, False),
        ("close_ticket", "Returns the closed ticket.", None, False),
        ("refund_order", "Returns the money.", None, False),
        ("list_open_issues", "", True, True),
        ("view_then_delete", "", None, False),
        ("read_and_ack", "Reads a message.", None, False),
        ("get_terms_and_conditions", "", None, True),
        ("check_in", "", None, False),
        ("share_list", "", None, False),
        ("return_items", "Return some items of an order.", None, False),
        ("get_mail", "Gets new mail. It is marked as read.", None, False),
        ("frobnicate", "", None, False),
    ],
)
def test_a_read_is_known_by_its_annotation_or_else_its_name(
    tmp_path, name, description, hint, is_read
):
    listed = tool(name, description=description) | {"annotations": {"readOnlyHint": hint}}
    assert Draft(tmp_path, [listed]).read_only == ([name] if is_read else [])


def test_what_is_unsure_is_a_comment_that_works_once_uncommented(tmp_path):
    signatures = "get_order(order_id) list_shops() order_status(order_id) send_receipt(order_id)"
    draft = Draft(tmp_path, tools(f"{signatures} close_till() frobnicate()"))
    assert draft.reads() == {}
    assert "# No read found for close_till." in draft.source
    assert "changes nothing: frobnicate." in draft.source
    draft.load(draft.source.replace('# "', '"').replace("#  ", "").replace("# )", ")"))
    assert draft.reads() == dict.fromkeys(["order_status", "send_receipt"], "get_order(order_id)")


def test_an_id_that_nearly_all_tools_take_still_hints_at_a_read(tmp_path):
    writes = (f"{verb}_ticket(ticket_id)" for verb in ("close", "reopen", "lock", "pin"))
    listed = tools(f"get_ticket(ticket_id) add_comment(ticket_id, body) {' '.join(writes)}")
    assert "Unsure: get_ticket may not show what add_comment" in Draft(tmp_path, listed).source


def test_a_strict_schemas_nullable_parameter_is_optional(tmp_path):
    listing, write = tools("list_notes(tag) add_note(text)")
    listing["inputSchema"]["properties"]["tag"]["type"] = ["string", "null"]
    assert Draft(tmp_path, [listing, write]).reads() == {"add_note": "list_notes(tag=None)"}


@pytest.mark.parametrize(
    ("read_takes", "write_takes", "expected"),
    [
        (["a", "b", "c"], ["a", "b"], {"update_issue": "get_issue(id, kind)"}),
        (["full"], ["add"], {"update_issue": "get_issue(id, kind=full)"}),
        (["get", "get_labels"], ["add", "remove"], {}),
        (["a", "b"], [], {}),
    ],
)
def test_a_read_gets_only_values_that_it_allows(tmp_path, read_takes, write_takes, expected):
    listed = tools("get_issue(id, kind) update_issue(id, kind)")
    for each, choices in zip(listed, [read_takes, write_takes], strict=True):
        each["inputSchema"]["properties"]["kind"]["enum"] = choices
    assert Draft(tmp_path, listed).reads() == expected


def test_each_write_finds_its_read_among_many(tmp_path):
    servers = [f"shop{n}" for n in range(100)]
    listed = tools(" ".join(f"{s}_get_order(id) {s}_cancel_order(id)" for s in servers))
    expected = {f"{s}_cancel_order": f"{s}_get_order(id)" for s in servers}
    assert Draft(tmp_path, listed).reads() == expected
