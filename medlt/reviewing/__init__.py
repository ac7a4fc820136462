"""The local page on which cases are looked at and given verdicts. Only `neighbours` ever loads torch."""
