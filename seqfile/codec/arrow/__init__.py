"""Records as Arrow columns, converted a whole batch at a time. Needs the extra `arrow`."""
