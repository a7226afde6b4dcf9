"""Call the reward as verl does. In a real run, verl finds it through these settings:

reward.custom_reward_function.path=pkg://keyvet.rewards
reward.custom_reward_function.name=compute_score
"""

import json

from keyvet.rewards import compute_score

ground_truth = json.dumps({"inputs": ["1 2\n", "10 -3\n"], "outputs": ["3\n", "7\n"]})
for reply in ("```python\nprint(sum(map(int, input().split())))\n```", "print(3)", "import sys\nsys.exit(0)"):
    print(compute_score(data_source="sums", solution_str=reply, ground_truth=ground_truth, extra_info={}))
