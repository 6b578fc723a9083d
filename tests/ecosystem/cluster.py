"""Run by test_dask.py, so that its kernel is defined in `__main__`."""

import logging
import os
import signal
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, as_completed, futures_of

import lanewise as lw

SCALE = 3.0


@lw.kernel
def centred_softmax(x):
    return lw.softmax(SCALE * (x - x.mean()), axis=0)


def slowly(chunk):
    time.sleep(0.05)
    return chunk


def task(values):
    """It is pickled for the scheduler and again for the worker, and its kernel with it."""
    return centred_softmax(values)


def main():
    values = np.random.default_rng(0).normal(size=(2400, 50))
    x = da.from_array(values, chunks=(100, 50)).map_blocks(slowly, meta=values[:0])
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        undisturbed = centred_softmax(x).compute()
        np.testing.assert_allclose(undisturbed, centred_softmax(values), rtol=1e-13)
        shipped = client.submit(centred_softmax, values).result()
        np.testing.assert_array_equal(shipped, centred_softmax(values))
        np.testing.assert_array_equal(client.submit(task, values).result(60), shipped)
        assert set(client.run(lw.get_num_threads).values()) == {1}

        victim = min(client.run(os.getpid).values())
        started = client.persist(x.map_blocks(slowly, meta=values[:0]))
        running = client.compute(centred_softmax(started))
        next(as_completed(futures_of(started)))
        assert not running.done()
        os.kill(victim, signal.SIGKILL)
        np.testing.assert_array_equal(running.result(), undisturbed)


if __name__ == "__main__":
    main()
