"""Python looked for a module, a name or a parameter, and did not find it.

Several causes share these few messages. One judgement tells them apart, and each cause takes the verdict
that is its own. The judgement and its tables load only when a log has such a message.
"""
