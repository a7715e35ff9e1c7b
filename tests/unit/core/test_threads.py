import numpy as np  # noqa: F401 (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from tubelet.core.threads import limit_blas_threads


def get_min_blas_thread_count():
    return min(info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas")


def test_the_blas_limit_is_restored_when_jobs_leave_in_the_order_they_entered():
    with threadpool_limits(2, "blas"):
        initial_count = get_min_blas_thread_count()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        count_inside = get_min_blas_thread_count()
        second.__exit__(None, None, None)
        assert (count_inside, get_min_blas_thread_count()) == (1, initial_count)
