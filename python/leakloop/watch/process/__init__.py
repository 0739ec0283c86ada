"""Joins the stages in one process, and starts, follows and ends the processes of a job."""
