from radixq.bulk.progress import Display


def test_a_log_gets_occasional_lines_with_the_rate_and_the_time_left(capsys):
    now = 0
    display = Display(lambda: now)
    for now in range(61):
        display.update(1000 + 2 * now, 8320)  # the first thousand are an earlier run's
    assert capsys.readouterr().err.splitlines() == [
        "1,060/8,320 (12%), 2.0/s, 1:00:30 left",
        "1,120/8,320 (13%), 2.0/s, 1:00:00 left",
    ]


def test_a_terminal_gets_a_bar_with_the_recent_rate(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    now = 0
    display = Display(lambda: now)
    for now in range(0, 6000, 10):
        display.update(max(now - 4990, 0) // 10, 160)
    display.close()
    assert "100/160 (62%), 6.0/min, 0:10:00 left" in capsys.readouterr().err
