"""Lists stay current through changes, restarts and sheer length."""

from concurrent.futures import ThreadPoolExecutor

from console import Console
from playwright.sync_api import expect
from servers import Sutler


def test_a_list_reconnects_by_itself_after_a_restart(console: Console, sutler: Sutler) -> None:
    names = console.page.locator("tbody a")
    banner = console.page.get_by_text("Reconnecting")
    console.tolerate("net::ERR_")
    console.tolerate("status of 410")
    console.sign_in()
    console.link("Instances").click()
    console.link("example").focus()
    sutler.provision("default", "before")
    expect(names).to_have_text(["before", "example"])
    expect(console.link("example")).to_be_focused()

    sutler.kill()
    expect(banner).to_be_visible()
    sutler.start()
    sutler.call("DELETE", "namespaces/default/serviceinstances/before?wait=60")
    sutler.provision("shop", "after")
    expect(names).to_have_text(["example", "after"])
    expect(banner).to_have_count(0)

    console.field("Namespace").select_option("shop")
    expect(names).to_have_text(["after"])


def test_a_load_that_loses_a_script_says_to_reload(console: Console) -> None:
    console.tolerate("ERR_CONNECTION_RESET")
    console.page.route("**/routes.js", lambda route: route.abort("connectionreset"), times=1)
    console.open("instances")
    expect(console.page.get_by_text("reload the page")).to_be_visible()
    console.page.reload()
    expect(console.heading("Sign in")).to_be_visible()


def test_a_slow_sign_in_does_not_say_to_reload(console: Console, sutler: Sutler) -> None:
    console.page.route("**/whoami", lambda _: None)
    console.page.goto(sutler.link)
    expect(console.page.get_by_role("status", name="Loading")).to_be_visible()
    expect(console.page.get_by_text("reload the page")).to_have_count(0)


def test_a_page_that_is_left_lets_go_of_its_watches(console: Console) -> None:
    console.sign_in()
    # The browser has six connections, so leaked watches would soon starve these pages.
    for _ in range(4):
        console.link("Instances").first.click()
        console.link("example").click()
        expect(console.card("Bindings")).to_contain_text("Ready")


def test_a_hidden_tab_holds_no_watch_and_catches_up(console: Console, sutler: Sutler) -> None:
    page = console.page
    # A headless tab is never hidden, so the page is told that it is.
    set_hidden = """value => {
        Object.defineProperty(document, 'hidden', {value, configurable: true});
        document.dispatchEvent(new Event('visibilitychange'));
    }"""
    console.sign_in()
    with page.expect_response(lambda response: "serviceinstances?watch" in response.url):
        console.link("Instances").click()
    with page.expect_event("requestfailed", lambda request: "serviceinstances?watch" in request.url):
        page.evaluate(set_hidden, True)
    sutler.provision("default", "meanwhile")
    page.evaluate(set_hidden, False)
    expect(console.link("meanwhile")).to_be_visible()


def test_a_long_list_is_paged_and_searched_whole(console: Console, sutler: Sutler) -> None:
    def create(number: int) -> None:
        metadata = {"name": f"bulk-{number:03}", "annotations": {"sutler/paused": "true"}}
        body = {"metadata": metadata, "spec": {"class": "kv", "plan": "small"}}
        sutler.call("POST", "namespaces/bulk/serviceinstances", body)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(300)))
    names = console.page.locator("tbody a")
    console.sign_in()
    console.link("Instances").click()
    expect(console.field("Pages")).to_contain_text("1–50 of 301")
    console.button("Next").click()
    expect(names).to_have_text([f"bulk-{number:03}" for number in range(50, 100)])
    console.field("Search instances").fill("299")
    expect(names).to_have_text(["bulk-299"])
