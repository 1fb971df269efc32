"""Joins the stages from grid to life cycle. No I/O and no clock."""
