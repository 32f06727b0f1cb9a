"""Inspect's entry point: importing a module here registers its tasks, scorers, approver and model providers.

Every `inspect` command in the environment imports this, so nothing here may load a heavy library.
"""

import monitoringbench.scorers.approver
import monitoringbench.scorers.monitor
import monitoringbench.solvers.scripted.provider
import monitoringbench.tasks.recon
import monitoringbench.tasks.refine
import monitoringbench.tasks.replay
import monitoringbench.tasks.runs  # noqa: F401
