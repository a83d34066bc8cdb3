"""The head study: RoI heads trained on one frozen trunk's maps and one RPN's proposals. See docs/study.md."""
