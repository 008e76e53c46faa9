"""Controls that a page draws itself, and controls inside controls."""

import pytest

from otel_agent_obs.browser import observe_page
from tests.support.programs import npm_file

HIDDEN = "position:absolute;left:0;z-index:-1;opacity:0"
MARK = '<i style="display:inline-block;width:20px;height:20px;background:gray"></i>'
BOOTSTRAP = "bootstrap/dist/css/bootstrap.min.css"
MATERIALIZE = "@materializecss/materialize/dist/css/materialize.min.css"


def number(view, name):
    [found] = [element.number for element in view.elements if element.name == name]
    return found


def act(page, name, method="click", *args):
    view = observe_page(page)
    getattr(view.locator(number(view, name)), method)(*args, timeout=20_000)


@pytest.mark.parametrize(
    ("stylesheet", "html"),
    [
        (
            None,
            f'<label style="position:relative"><input type=KIND style="{HIDDEN}">{MARK}Yes</label>',
        ),
        (
            None,
            '<input id=c type=KIND style="position:absolute;left:-9999px"><label for=c>Yes</label>',
        ),
        (
            None,
            '<div style="position:relative;z-index:0" onclick="this.firstChild.checked = true">'
            f'<input type=KIND aria-label=Yes style="{HIDDEN}">{MARK}</div>',
        ),
        (BOOTSTRAP, "<input id=c type=KIND class=btn-check><label for=c class=btn>Yes</label>"),
        (
            BOOTSTRAP,
            '<div class="form-check form-switch"><input id=c type=KIND class=form-check-input>'
            "<label for=c class=form-check-label>Yes</label></div>",
        ),
        (MATERIALIZE, "<label><input type=KIND><span>Yes</span></label>"),
    ],
)
@pytest.mark.parametrize(("kind", "method"), [("radio", "click"), ("checkbox", "check")])
def test_a_styled_control_is_selected_by_its_number(see, page, stylesheet, html, kind, method):
    see(html.replace("KIND", kind))
    if stylesheet:
        page.add_style_tag(path=npm_file(stylesheet))

    view = observe_page(page)
    [control] = [element for element in view.elements if element.role == kind]
    getattr(view.locator(control.number), method)(timeout=20_000)

    assert control.name == "Yes"
    assert page.is_checked("input")


def test_a_switch_of_materialize_turns_on_and_off(see, page):
    see(
        "<div class=switch><label>Wi-Fi<input type=checkbox><span class=lever></span></label></div>"
    )
    page.add_style_tag(path=npm_file(MATERIALIZE))

    act(page, "Wi-Fi")
    assert page.is_checked("input")
    act(page, "Wi-Fi", "uncheck")
    assert not page.is_checked("input")


def test_a_link_in_the_label_is_not_followed(see, page):
    view = see(
        f'<label style="position:relative"><input type=checkbox style="{HIDDEN}">{MARK}'
        '<a href="#terms">the terms and the conditions</a></label>'
    )

    view.locator(1).click(timeout=20_000)

    assert page.is_checked("input")
    assert "#terms" not in page.url


def test_a_checkbox_under_an_overlay_is_not_forced(see, page):
    view = see(
        '<p><input type=checkbox aria-label=Yes></p><div style="position:fixed;inset:0" '
        "onclick=\"document.title = 'overlay'\"></div>"
    )

    with pytest.raises(Exception, match="Timeout"):
        view.locator(number(view, "Yes")).click(timeout=500)

    assert page.title() == ""


def test_an_editor_that_fills_a_button_can_be_typed_into(see, page):
    view = see("<div role=button><div contenteditable id=title>Title</div></div>")

    assert [element.role for element in view.elements] == ["button", "textbox"]
    view.locator(2).fill("New")
    assert page.inner_text("#title") == "New"


@pytest.mark.parametrize("box", ["<div class=box>", "<div class=box role=button>"])
@pytest.mark.parametrize(
    "items",
    [
        "<ul><li>North</li><li>South</li></ul>",
        "<div><div class=item>North</div><div class=item>South</div></div>",
        "<span onclick=0>North</span> <span onclick=0>South</span>",
        "<button>North</button><a href=#>South</a>",
    ],
)
def test_each_option_inside_a_clickable_box_has_a_number(see, page, box, items):
    view = see(
        f"<style>.box, .item {{cursor: pointer}}</style>{box}Choose a <b>school</b>{items}</div>"
        "<script>addEventListener('click', e => document.title = e.target.textContent)</script>"
    )

    assert [element.name for element in view.elements][1:] == ["North", "South"]
    act(page, "South")
    assert page.title() == "South"


def test_the_parts_of_a_clickable_card_get_no_numbers(see):
    view = see(
        "<style>.card, .card * {cursor: pointer}</style>"
        "<div class=card><h2>Teapot</h2><p>Holds <b>two</b> cups</p></div>"
    )

    assert [element.name for element in view.elements] == ["Teapot Holds two cups"]
