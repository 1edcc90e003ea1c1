"""A search draws no point twice."""

from concurrent.futures import ThreadPoolExecutor


def points(queue):
    return [tuple(run["params"].values()) for run in queue.json("ls", "--sweep", 1)]


def test_workers_that_draw_at_once_get_each_point_once(queue):
    search = "--search", "tpe", "--seed", 1, "-p", "opt=adam,sgd", "-p", "bs=16,32,64", "--minimize", "loss"
    queue.submit("--trials", 4, *search, "--run-dir", "out/{opt}-{bs}", "--shell", "echo loss=1; :")
    assert "only 2 of the 9 trials" in queue.cli("submit", "--extend", 1, "--trials", 9).stderr
    queue.up(3).cli("wait", "--sweep", 1)
    assert len(set(points(queue))) == len(points(queue)) == 6
    assert "every point" in queue.cli("submit", "--extend", 1, "--trials", 1, status=2).stderr
    assert (
        "the directory of run" in queue.cli("submit", "-p", "n=16", "--run-dir", "out/sgd-{n}", "true", status=2).stderr
    )


def test_extensions_at_once_get_points_of_their_own(queue):
    queue.submit("--trials", 2, "-p", "n=randint[1:10]", "true")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: queue.submit("--extend", 1, "--trials", 2), range(4)))
    assert sorted(int(n) for (n,) in points(queue)) == list(range(1, 11))
