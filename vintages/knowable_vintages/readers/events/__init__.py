"""Turn lists of events, such as orders, into series by entity and period."""
