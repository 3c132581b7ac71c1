"""Answer matching, detection metrics and intervals."""
