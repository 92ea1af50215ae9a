"""Every value of `candidates.reason`, in words."""

REASONS = {
    "model": "its traffic is that of a real link",
    "map": "the route between its nodes passes no other node and stays on the expressway",
    "label": "it is labelled so",
    "official": "it is official, and traffic does not contradict it",
    "in_force": "it was in force, and a quiet or doubtful window does not end a link",
    "latest_day": "the latest day shows it, though the whole window does not yet",
    "not_in_node_set": "one of its nodes is not listed and has no steady traffic",
    "foreign_booth": "one of its nodes is in another province",
    "circular": "it starts and ends at one node",
    "ends_at_entry": "it ends at an entry booth",
    "starts_at_exit": "it starts at an exit booth",
    "entry_to_exit": "it runs from an entry booth to an exit booth, past no gantry",
    "opposite_carriageway": "both gantries read the vehicle at once, where a turnaround takes time",
    "clock_order": "its reads follow one another only by a wrong clock",
    "too_few_trips": "it has fewer trips than the volume floor",
    "skips_a_node": "its trips drove past another node without being read",
    "skips_a_silent_node": (
        "it steps over a gantry that has been silent, but not for long enough to count as removed"
    ),
    "map_has_no_such_link": "the map refuses it, and its traffic is too weak to overrule the map",
    "low_score": "its steps look like faulty reads",
    "closed": "it had traffic, but none on the latest complete day",
    # Only `explain` gives these, for pairs that are not candidates.
    "unseen": "no trip in the window went straight from the one node to the other",
    "unseen_in_force": "no trip in the window drove it, but a quiet link is not a closed one",
}
