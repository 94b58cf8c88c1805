"""From a sweep file to a store: spec, plan, graph, run."""
