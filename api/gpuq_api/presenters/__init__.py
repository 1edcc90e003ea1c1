"""Builds what users see (`gpuq.views`) from what is stored. Each view is built in one function."""
