"""The adapters, in the real TRL and Inspect."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from keyvet import Limits, Options
from keyvet.rewards import inspect_scorer

EXAMPLES = Path(__file__).parents[2] / "examples/rewards"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def inspect_cli(*arguments, cwd):
    subprocess.run([Path(sys.executable).with_name("inspect"), *arguments], cwd=cwd, check=True, timeout=900)


def test_trl_trains_on_the_rewards(tmp_path):
    said = subprocess.check_output(
        [sys.executable, EXAMPLES / "train_with_trl.py"], cwd=tmp_path, text=True, timeout=900
    )
    steps = [tuple(map(float, found)) for found in re.findall(r"step \d+: reward (\S+), gradient (\S+)", said)]
    print(said[said.index("step 1") :])
    assert len(steps) == 3
    assert any(0 < reward < 1 and gradient > 0 for reward, gradient in steps)


def test_inspect_scores_a_real_model(tmp_path):
    (tmp_path / "task.py").write_text((EXAMPLES / "eval_with_inspect.py").read_text())
    settings = ["--model", f"hf/{MODEL}", "-M", "device=cpu", "-M", "do_sample=false", "--max-tokens", "64"]
    inspect_cli("eval", "task.py", *settings, "--log-dir", "logs", "--display", "none", cwd=tmp_path)
    log = read_eval_log(next(tmp_path.glob("logs/*.eval")))
    [scored] = log.results.scores
    assert (log.status, scored.scored_samples, scored.unscored_samples) == ("success", 2, 1)
    assert log.samples[0].scores["inspect_scorer"].value == "C"


def test_inspect_leaves_no_verdict_out_of_its_metrics_and_can_score_a_log_again(tmp_path):
    tests = {"right": "assert f(2) == 4", "half": "assert f(2) == 4\nassert f(3) == 9", "empty": ""}
    reply = ModelOutput.from_content("mockllm", "```python\ndef f(x): return 2 * x\n```")
    reply.usage = ModelUsage()  # or Inspect would fetch a tokenizer to count with
    tasks = tmp_path / "tasks.json"
    tasks.write_text(json.dumps([{"task_id": name, "test": test} for name, test in tests.items()]))
    scorer = inspect_scorer(tasks, share=True, options=Options(jobs=1, limits=Limits(cpu_seconds=2)))
    task = inspect_ai.Task([Sample("Double it.", id=name) for name in tests], scorer=scorer)
    model = get_model("mockllm/model", custom_outputs=[reply] * 3)
    [log] = inspect_ai.eval(task, model=model, log_dir=str(tmp_path), display="none")
    again = ["--scorer", "keyvet/inspect_scorer", "-S", f"tasks={tasks}", "-S", "share=true", "-S", "options={jobs: 1}"]
    inspect_cli("score", log.location, *again, "--action", "overwrite", "--overwrite", cwd=tmp_path)
    for each in (log, read_eval_log(log.location)):
        values = {sample.id: sample.scores["inspect_scorer"].value for sample in each.samples}
        assert math.isnan(values.pop("empty"))
        assert values == {"right": 1, "half": 0.5}
        assert each.results.scores[0].metrics["accuracy"].value == 0.75
