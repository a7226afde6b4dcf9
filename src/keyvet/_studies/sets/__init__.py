"""Studies of sets: how well an author names the items that meet a rule, and how well it reviews a key.

`procedure` runs the study and counts. `asking` words the requests, and `answers` reads the replies. `lists` compares a
list with the predicate that is the truth, and also holds `keyvet.vet_list`.
"""
