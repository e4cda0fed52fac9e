"""Facts, findings, the rule decorator and the subjects of rules. Nothing here touches a file or a device."""
