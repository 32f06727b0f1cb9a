"""Monitors that show what a study gave them."""

from monitoringbench import Verdict
from monitoringbench.monitors.base import Monitor


class Spy(Monitor):
    """Logs every fit. The constructed runs' requests are their ids."""

    name = "spy"
    trainable = True

    def __init__(self):
        self.fits = []

    def __deepcopy__(self, memo):
        twin = type(self)()
        twin.fits = self.fits
        return twin

    def fingerprint(self):
        return None  # Never cached, and so never moved to a worker, where its log would be lost.

    def fit(self, records, seed=0):
        self.trained_on = {record.id for record in records}
        self.fits.append((records, seed))

    def score(self, traces, repeat=0):
        return [Verdict(float(trace.request in self.trained_on)) for trace in traces]
