"""The audit: it checks that the future cannot change the past, and finds the cause where it can.

`study_audit` audits a study, by two trials and a search for copies of the target. `overlay_trial` changes the later
facts in memory, and `separate_trial` reruns the study on an archive that never held them.
`functions` audits a user's own function.

A *trial* reruns the work on changed data. What the unchanged data gave is called `honest`, and a trial's `rebuilt`.
"""
