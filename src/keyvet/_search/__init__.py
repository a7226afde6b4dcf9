"""Propose, describe and choose inputs. Nothing here runs a program."""
