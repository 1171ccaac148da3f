"""Pictures of results: false colours, overlays and plots."""
