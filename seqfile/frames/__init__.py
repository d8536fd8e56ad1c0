"""Archives as Spark DataFrames: the plans, and the tasks that executors run for them."""
