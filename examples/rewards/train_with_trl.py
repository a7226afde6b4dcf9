"""A few steps of GRPO on a tiny model, paid by keyvet. It shows the wiring, and teaches the model nothing.

pip install trl && python examples/rewards/train_with_trl.py
"""

import tempfile

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import keyvet
from keyvet.rewards import trl_reward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = {
    "add(a, b) that returns the sum of a and b": "assert add(1, 2) == 3\nassert add(-4, 4) == 0",
    "is_even(n) that says whether n is even": "assert is_even(2) is True\nassert is_even(7) is False",
    "last(xs) that returns the last item of a list": "assert last([1, 2, 3]) == 3\nassert last([5]) == 5",
}

data = Dataset.from_list(
    [
        {"prompt": [{"role": "user", "content": f"Write a Python function {wanted}."}], "test": test}
        for wanted, test in TASKS.items()
    ]
)
with tempfile.TemporaryDirectory() as out, keyvet.Grader(share=True) as grader:
    config = GRPOConfig(
        out,
        max_steps=3,
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=48,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
    )
    trainer = GRPOTrainer(MODEL, reward_funcs=trl_reward(grader), args=config, train_dataset=data)
    trainer.train()

for entry in trainer.state.log_history:
    if "rewards/keyvet/mean" in entry:
        print(f"step {entry['step']}: reward {entry['rewards/keyvet/mean']:.3f}, gradient {entry['grad_norm']:.3f}")
