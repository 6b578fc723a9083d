"""Threads, forks, signals and interpreter exit. Each scenario gets a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

import lanewise as lw

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")


def test_eight_threads_call_and_compile_at_once(run_script):
    run_script("""
        from concurrent.futures import ThreadPoolExecutor

        lw.set_num_threads(3)
        sys.setswitchinterval(1e-5)
        x, start = np.arange(300_000.0), threading.Barrier(8)
        shared = lw.kernel(lambda x, a: np.sqrt(x) * a)

        def work(me):
            start.wait()
            for n in range(1, 5):
                own = lw.kernel(lambda x: sum(x * i for i in range(me + n)) - x.max())
                for size in (10, 10, 300_000, 300_000, 300_000):
                    part = x[:size]
                    assert np.array_equal(own(part), own.__wrapped__(part))
                    assert np.array_equal(shared(part, me), np.sqrt(part) * me)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    """)


def test_threads_that_build_equal_nodes_at_once_get_one_object(run_script):
    run_script("""
        from concurrent.futures import ThreadPoolExecutor

        from lanewise.ir.primitives import argument

        sys.setswitchinterval(1e-6)
        start, element = threading.Barrier(4), lw.element_type("int8")

        def work(_):
            start.wait()
            return [argument(position, element).node for position in range(20_000)]

        with ThreadPoolExecutor(4) as pool:
            first, *others = pool.map(work, range(4))
        assert all(nodes == first for nodes in others)
    """)


@needs_fork
def test_forks_after_the_pool_started_and_during_compiles_and_calls(run_script):
    run_script("""
        lw.set_num_threads(2)
        x = np.linspace(0, 1, 2**20)
        expected, done = lw.exp(x), threading.Event()

        def compile_forever():
            for n in range(1, 10**6):
                lw.kernel(lambda x: sum(np.exp(x + i) for i in range(n % 7 + 1)))(x[:n])
                lw.kernel(eval(f"lambda x: x * {n}.5"))(x).sum()
                if done.is_set():
                    return

        def fork_and_check():
            if (child := os.fork()) == 0:
                signal.alarm(30)
                fresh = lw.kernel(lambda x: np.exp(x) - 0.0)
                same = np.array_equal(lw.exp(x), expected) and np.array_equal(fresh(x), expected)
                os._exit(not same)
            assert os.waitpid(child, 0)[1] == 0

        fork_and_check()
        compiler = threading.Thread(target=compile_forever)
        compiler.start()
        try:
            for i in range(12):
                time.sleep(0.003 * i)
                fork_and_check()
        finally:
            done.set()
            compiler.join()
    """)


@needs_fork
@pytest.mark.parametrize("imported_in", ["parent", "child"])
def test_a_fork_after_pytorch_used_its_threads_but_before_we_saw_a_tensor(imported_in):
    pytest.importorskip("torch")
    if imported_in == "child" and sys.platform != "linux":
        pytest.skip("only Linux tells a process that it was forked")
    script = f"""
        import os, signal, torch
        {"import lanewise" * (imported_in == "parent")}

        torch.set_num_threads(2)
        x = torch.zeros(2**21).sin()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            import lanewise as lw

            lw.set_num_threads(2)
            os._exit(not (lw.exp(x).numpy() == 1).all())
        assert os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


def test_threads_make_and_drop_large_results_at_once(run_script):
    """They all go through the one recycled block."""
    run_script("""
        from concurrent.futures import ThreadPoolExecutor

        lw.set_num_threads(1)
        zeros = np.zeros(2**22 + 1)

        def work(me):
            x = zeros[me % 2 :]
            for _ in range(40):
                assert (lw.add(x, me)[::512] == me).all()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    """)


def test_spawned_workers_get_kernels_by_pickle(run_script):
    run_script("""
        import multiprocessing

        @lw.kernel
        def wave(x):
            return np.sin(x) * x

        if __name__ == "__main__":
            x = np.arange(1000.0)
            expected = wave(x)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert np.array_equal(pool.apply(wave, (x,)), expected)
    """)


def test_exit_with_calls_and_compiles_in_flight(run_script):
    run_script("""
        lw.set_num_threads(3)
        x, started = np.ones(2**22), threading.Barrier(3)

        def call_forever():
            lw.exp(x)
            started.wait()
            while True:
                lw.exp(x)

        def compile_forever():
            started.wait()
            for n in range(10**6):
                lw.kernel(eval(f"lambda x: np.tanh(x) * {n}.5"))(x[:9])

        for target in (call_forever, compile_forever):
            threading.Thread(target=target, daemon=True).start()
        started.wait()
        time.sleep(0.2)
    """)


@pytest.mark.parametrize("call", ["slow(x, out=out)", "lw.kernel(lambda x: slow(x).sum())(x)"])
def test_ctrl_c_stops_a_long_call(run_script, call):
    run_script(f"""
        lw.set_num_threads(2)

        @lw.kernel
        def slow(x):
            for _ in range(60):
                x = np.sin(x)
            return x + 2

        def attempt(rows):
            x, out = np.broadcast_to(np.ones(2**12), (rows, 2**12)), whole[:rows]
            return {call}

        def interrupt():
            sent.append(time.process_time())
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        whole, sent = np.zeros((2**15, 2**12)), []
        expected = np.copy(attempt(64))
        try:
            threading.Timer(0.3, interrupt).start()
            attempt(len(whole))
        except KeyboardInterrupt:
            # CPU time, of both threads, which a busy machine cannot stretch.
            assert time.process_time() - sent[0] < 1
        else:
            raise AssertionError("the call ran to its end")
        written = whole[:, ::64].copy()
        time.sleep(0.1)
        assert not written.all() and np.array_equal(whole[:, ::64], written)
        assert np.array_equal(attempt(64), expected)
    """)


def test_threadpoolctl_sees_and_limits_the_pool(run_script):
    run_script("""
        lw.set_num_threads(3)
        lw.exp(np.ones(3))
        import threadpoolctl

        (ours,) = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "lanewise"]
        assert (ours["num_threads"], ours["version"]) == (3, lw.__version__)
        with threadpoolctl.threadpool_limits(1):
            assert lw.get_num_threads() == 1
        assert lw.get_num_threads() == 3
    """)


@pytest.mark.parametrize(
    ("variables", "threads"),
    [({"LANEWISE_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3), ({"OMP_NUM_THREADS": "5,2"}, 5)],
)
def test_thread_count_from_the_environment(run_script, variables, threads):
    inherited = {name: text for name, text in os.environ.items() if "NUM_THREADS" not in name}
    assert run_script("print(lw.get_num_threads())", inherited | variables) == f"{threads}\n"


def test_a_thread_count_must_be_positive():
    with pytest.raises(ValueError, match="1 or more"):
        lw.set_num_threads(0)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are listed in /proc")
@pytest.mark.parametrize("cpus", [1, 2])
def test_workers_keep_the_affinity_that_they_inherit(run_script, cpus):
    run_script(f"""
        allowed = set(sorted(os.sched_getaffinity(0))[:{cpus}])
        os.sched_setaffinity(0, allowed)
        others, x = set(os.listdir("/proc/self/task")), np.zeros(2**21)
        lw.set_num_threads(4)
        for _ in range(20):
            assert lw.exp(x).all()
            time.sleep(0.005)
        time.sleep(0.5)
        workers = set(os.listdir("/proc/self/task")) - others
        assert [os.sched_getaffinity(int(worker)) for worker in workers] == [allowed] * 3
    """)
