"""The `logging.Handler`."""

import logging
import socket
import subprocess
import sys

import deja


def logger(handler):
    log = logging.getLogger("shop.db")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG)
    return log


def test_records_fold_and_keep_their_level_and_traceback(memory):
    handler = deja.LogHandler(memory, logging.INFO, scope="shop")
    log = logger(handler)
    log.debug("Not wanted")
    for n in range(200):
        log.info("Query took %d ms", n)
    try:
        {}["price"]
    except KeyError:
        log.exception("Checkout failed")
    log.warning("Too long: %s", "😀" * 500_000)
    handler.handle(logging.makeLogRecord({"name": "deja", "msg": "Its own log", "levelno": logging.ERROR}))
    handler.close()
    _, failure, routine = memory.list(scope="shop", kind="event")
    assert (routine.count, routine.subject, routine.severity, failure.severity) == (200, "shop.db", "info", "error")
    assert "KeyError: 'price'" in memory.get(failure.id).text
    assert handler.dropped == 0


def test_what_is_logged_last_is_sent_before_the_program_exits(tmp_path):
    program = "import logging, sys, deja; logging.root.addHandler(deja.LogHandler(deja.Memory(sys.argv[1])))\n"
    subprocess.run([sys.executable, "-c", f"{program}logging.error('Last words')", tmp_path], check=True)
    with deja.Memory(tmp_path) as memory:
        assert [card.text for card in memory.list(kind="event")] == ["Last words"]


def test_it_outlives_a_framework_that_configures_logging(tmp_path):
    program = """if True:
        import logging.config, sys, deja
        logging.root.addHandler(deja.LogHandler(deja.Memory(sys.argv[1])))
        logging.error("Starting")
        logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
        logging.error("Checkout failed")
    """
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    with deja.Memory(tmp_path) as memory:
        assert [card.text for card in memory.list(kind="event")] == ["Checkout failed", "Starting"]


def test_closing_the_memory_flushes_and_later_records_are_counted(memory, folder):
    with deja.Memory(folder) as own:
        handler = deja.LogHandler(own)
        logger(handler).error("In time")
    logger(handler).error("Too late")
    assert ([card.text for card in memory.list(kind="event")], handler.dropped) == (["In time"], 1)


def test_an_outage_is_counted_and_reported_once(capsys):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        handler = deja.LogHandler(deja.Memory(url=f"127.0.0.1:{port.getsockname()[1]}"))
        for _ in range(3):
            logger(handler).error("Lost")
            handler.flush()
        handler.close()
    assert (handler.dropped, capsys.readouterr().err.count("being dropped")) == (3, 1)
