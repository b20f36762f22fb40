"""The logger for the progress of long jobs."""

import logging

progress_logger = logging.getLogger(__name__)
"""Receives a record at each step of a job. The `s3gcl` command shows the latest periodically."""
