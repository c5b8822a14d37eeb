"""The compiled part of the profiler: what runs for every event. It only counts; the words are made elsewhere."""
