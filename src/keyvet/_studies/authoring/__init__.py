"""Studies of repeated authoring: how often one run of an author gives a correctly labelled case of each class.

`procedure` asks and counts. `cases` reads the cases in a reply, runs them and sorts them into classes.
"""
