"""This is `l3-paper`: Look, Learn and Leverage as the paper describes it."""
