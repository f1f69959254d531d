"""Schedules, and the word that a server is paused."""

from console import Console
from playwright.sync_api import expect
from servers import Sutler, notes_blueprint, plan_of


def test_a_schedule_is_made_run_shown_beside_its_stack_changed_and_deleted(
    console: Console, sutler: Sutler
) -> None:
    backup = plan_of("write") | {"arguments": [{"name": "why", "required": True}]}
    sutler.call("PUT", "blueprints/notes", {"spec": notes_blueprint(backup=backup)})
    sutler.call("PUT", "namespaces/shop/stacks/eu?wait=60", {"spec": {"blueprint": "notes"}})
    console.tolerate("422")
    console.sign_in()
    console.link("Schedules").click()
    console.button("New Schedule").click()
    dialog = console.page.get_by_role("dialog")
    dialog.get_by_label("Action").select_option("trigger")
    for label, value in {
        "Name": "leap",
        "Namespace": "shop",
        "Cron": "x",
        "Stack": "eu",
        "Plan": "backup",
        "Arguments as JSON": '{"why": "leap day"}',
    }.items():
        dialog.get_by_label(label, exact=True).fill(value)
    console.button("Create Schedule").click()
    expect(dialog).to_contain_text("Must be five fields")
    console.field("Cron").fill("30 2 29 2 *")
    console.confirm("Create Schedule")
    console.expect_state("leap", "Ready")
    expect(console.button("Expiry")).to_have_count(0)

    console.button("Run now").click()
    console.confirm("Run now")
    expect(console.card("Runs")).not_to_contain_text("Never")
    console.card("Details").get_by_role("link", name="eu").click()
    expect(console.card("Schedules")).to_contain_text("Next run in")
    expect(console.card("Runs")).to_contain_text("why = leap day")

    console.link("leap").click()
    console.button("Change").click()
    console.field("Action").select_option("selector")
    console.field("Instances’ labels").fill("tier=prod")
    console.confirm("Save")
    expect(console.card("Details")).to_contain_text("7 of each instance")
    console.button("Run now").click()
    console.confirm("Run now")
    console.expect_state("leap", "Stalled")
    console.ask_to_delete("leap")
    console.confirm("Delete Schedule")
    expect(console.page.get_by_text("leap has been deleted")).to_be_visible()


def test_an_open_page_says_when_the_server_is_paused_and_when_it_no_longer_is(
    console: Console, sutler: Sutler
) -> None:
    console.tolerate("net::ERR_")
    console.tolerate("status of 410")
    console.sign_in()
    console.link("Schedules").click()
    for is_paused in (True, False):
        sutler.kill()
        sutler.start(is_paused)
        expect(console.page.get_by_text("The server is paused.")).to_have_count(int(is_paused))
