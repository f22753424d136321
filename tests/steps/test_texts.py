"""What a report says about a platform's texts."""

import cpfe_ray
from testkit.support import score_frame, simulate, stored, warnings_of


def test_the_report_and_its_warning_count_the_same_repeats():
    # 100 texts that each come twice make 100 repeats. The other 100 rows have no real text.
    texts = [f"text {row // 2}" for row in range(200)] + ["[deleted]"] * 60 + [""] * 40
    frames = {
        "a": score_frame(simulate(300, 3, 1.5)),
        "b": score_frame(simulate(300, 3, 1.5, 1)).assign(text=texts),
    }
    report = cpfe_ray.audit(frames, "a", n_boot=64)
    assert stored(report, "b")["intake"]["repeated_texts"] == 100
    assert "100 of 200 texts repeat" in warnings_of(report, "b")["repeated_texts"]
