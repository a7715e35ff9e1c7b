def pytest_addoption(parser):
    parser.addoption(
        "--update-scores",
        action="store_true",
        help="write the measured scores to tests/accuracy/scores.json",
    )
