"""What the jobs share: their options and reports, folders as sources and sinks, and the runners."""
