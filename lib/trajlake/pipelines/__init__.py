"""One function per job: read, call the domain packages, write."""
