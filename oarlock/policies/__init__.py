"""Using a trained policy: loading, scoring, cross-play, videos and export."""
