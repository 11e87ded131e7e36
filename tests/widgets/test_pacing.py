from transom.widgets import pacing


def test_while_the_user_types_a_frame_is_drawn_only_just_after_a_key(monkeypatch):
    monkeypatch.setattr(pacing, "_last_key", 100.0)
    drawn = []
    for since in (0.001, 0.02, 0.1, 0.2, 0.5):
        monkeypatch.setattr(pacing, "monotonic", lambda since=since: 100 + since)
        drawn.append(pacing.is_time_to_draw())
    assert drawn == [False, True, False, False, True]
