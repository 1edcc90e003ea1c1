"""The dashboard of a shared queue: each viewer sees and is offered only what is theirs."""

from playwright.sync_api import expect

from gpuq_api.queries.estimates import MOST_SEGMENTS
from tests.support.dashboard import listed, overflow, row, sign_in, watched_page
from tests.support.queue import kill

SECRET = "s3cret"


def test_a_member_sees_turns_and_usage_and_is_offered_only_their_own_runs(page, lab, ann, bob):
    lab.up(1)
    lab.started(ann.hold_gpu())
    ann.client.sweep(["true"], params={SECRET: "range[2]"}, cwd=str(ann.work), name="hers")
    bob.client.sweep(["true"], params={"seed": "range[2]"}, cwd=str(bob.work))
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    sign_in(page, bob, "state=staged")

    expect(page.locator("#summary")).to_contain_text(f"You are {bob.name}")
    expect(page.locator("#people td:first-child")).to_have_text([f"{bob.name} (you)", ann.name])
    expect(page.locator("#people .turn")).to_have_text(["next", "number 2"])
    expect(page.locator("#people .holds")).to_have_text(["0 GPUs", "1 GPU"])
    expect(page.locator("#people .which")).to_have_text(["", "GPU 0"])
    expect(page.locator("#people .hours")).to_have_count(2)
    expect(page.locator("#people .waiting")).to_have_text(["2", "2"])
    expect(page.locator(".card .who")).to_contain_text(ann.name)
    expect(listed(page)).to_have_text(["2", "3", "4", "5"])
    expect(page.locator("[data-command]")).to_have_text(["Cancel", "Cancel", "Cancel your 2 staged runs"])

    row(page, 2).locator("td.id a").click()
    expect(page.locator("#detail")).to_contain_text(f"Only {ann.name} and the admins")
    expect(page.locator("#detail [data-command], #log:visible")).to_have_count(0)
    assert SECRET not in page.content()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Cancel your 2").click()
    page.get_by_role("button", name="Cancel them").click()
    expect(listed(page)).to_have_text(["2", "3"])
    page.get_by_role("button", name="Mine").click()
    expect(page.locator("#tabs button:has(.count)")).to_have_text(["Cancelled 2", "All 2"])
    assert [url for url in refused if "/v1/cluster" not in url] == []
    page.set_viewport_size({"width": 320, "height": 640})
    assert overflow(page) == 0

    page.goto(f"{lab.address[0]}/#sweep=1")
    expect(page.locator("#sweep-facts")).to_contain_text("somebody else's")

    lab.set_policy(f'admins = ["{bob.name}"]\n')
    page.goto(f"{lab.address[0]}/#state=staged")
    page.reload()
    expect(page.locator("[data-command]")).to_have_text(
        ["Pause all", "Pause", "Cancel", "Cancel", "Cancel all 2 staged runs"]
    )


def test_everybody_who_waits_has_a_start_time_and_sees_what_an_admin_did(browser, page, lab, ann, bob):
    admin = lab.add_member("adm")
    lab.up(1).set_policy(f'admins = ["{admin.name}"]')
    lab.started(ann.hold_gpu(time="1h"))
    for member in (bob, admin, ann, bob):
        member.post(["true", SECRET], time="1h")
    starts = [bob.run(run_id)["expected_start_at"] for run_id in (2, 3, 4, 5)]
    assert len(set(starts) - {None}) == 4
    assert bob.cli("ls").stdout.count("~") >= 4
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, bob)
    expect(page.locator("#people .start")).to_contain_text(["about"] * 3)

    with watched_page(browser) as admins:
        sign_in(admins, admin)
        admins.get_by_role("button", name="Cancel run 2").click()
        expect(admins.locator("#question")).to_have_text(f"Cancel run 2 of {bob.name}?")
        admins.get_by_role("button", name="Cancel the run").click()
        admins.get_by_role("button", name="Pause GPU 0").click()
        admins.get_by_label("Reason").fill("a new fan")
        admins.keyboard.press("Enter")
        expect(row(page, 2)).to_contain_text(f"Cancelled by the admin {admin.name}")
        expect(page.locator(".card")).to_contain_text("paused (a new fan)")
        assert overflow(page) == 0

        admins.get_by_role("button", name="Staged 3").click()
        admins.get_by_role("button", name="Cancel all 3").click()
        expect(admins.locator("#confirm p")).to_contain_text(f"belong to {admin.name}, {ann.name}, {bob.name}")
        admins.keyboard.press("Escape")
        expect(admins.locator(".card .who")).to_contain_text("--until")
        lab.set_policy(f'members = ["{ann.name}", "{admin.name}"]')
        expect(admins.locator(".card .who")).not_to_contain_text("--until")
    expect(page.locator("#outage")).to_contain_text(f"{bob.name} is not a member of this queue: ask an admin")
    kill(lab.client.status().service_pid)
    expect(page.locator("#outage")).to_contain_text("root starts it with gpuq up --shared")


def test_one_persons_many_submits_take_no_start_time_from_another(lab, ann, bob):
    lab.up(1).started(ann.hold_gpu(time="1h"))
    for _ in range(MOST_SEGMENTS + 1):
        ann.post(["true"], time="1h")
    late = bob.post(["true"], time="1h")
    shares = bob.client.shares()
    assert [share.user for share in shares] == [bob.name, ann.name]
    assert bob.run(late)["expected_start_at"] < bob.run(2)["expected_start_at"]
    assert shares[0].expected_start_at < shares[1].expected_start_at


def test_a_preview_reads_files_as_the_member(lab, ann, bob):
    lab.up(1)
    ann.shell("mkdir project && echo '@hydra.main()' > project/train.py")
    body = {"command": ["python", "train.py"], "params": {"lr": "1,2"}, "cwd": str(ann.work / "project")}
    own, other = (str(each.http("POST", "/v1/dashboard/preview/sweeps", body)[1]) for each in (ann, bob))
    assert "hydra" in own.lower()
    assert "hydra" not in other.lower()
    assert list(ann.client.runs()) == []


def test_nothing_of_a_revoked_admin_stays_for_the_next_person(page, lab, ann, bob):
    admin = lab.add_member("adm")
    lab.up(1).set_policy(f'admins = ["{admin.name}"]')
    lab.started(ann.post(ann.gated(SECRET), name="hers"))
    sign_in(page, admin, f"run=1&text={SECRET}")
    expect(page.locator("#detail")).to_contain_text(SECRET)
    admin.cli("token", "--revoke")
    expect(page.locator("#sign-in")).to_be_visible()
    assert SECRET not in page.content() + page.url
    page.get_by_label("Or paste").fill(bob.cli("web").stdout)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text(f"You are {bob.name}")
    expect(page.locator(".card .who")).to_contain_text(ann.name)
    assert SECRET not in page.content()
