from keyvet.ladders import Judgement


def negative(attempt):
    ran = attempt.run(["python3", "-c", "import sign; print(sign.sign(-4))"])
    return Judgement("pass" if ran.stdout == b"-1\n" else "fail", f"it printed {ran.stdout!r}")
