"""This is the method `l3` for scenes whose parts recur.

A *role* is a part that most scenes have, such as the floor or a robot's hand. A *token* is a few
numbers that describe one mask's geometry and colour. Each scene's masks are matched to roles, and a
network reads one token for each role.
"""
