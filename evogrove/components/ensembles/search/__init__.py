"""The strategies that search for a vote tree over the members' cached predictions."""
