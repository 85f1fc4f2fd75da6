"""A masked file's values return after its last close, which changes the real file once more."""

PASSWORD = "Tulip-harbor-77"
REWRITE = """import os, time
text = open("db.py").read()
with open("db.py", "w") as file:
    file.write(text + "x = 1\\n")
    file.flush()
    os.fstat(file.fileno())
    time.sleep(0.02)
time.sleep(0.2)
status = os.stat("db.py")
print(status.st_mtime_ns, status.st_ctime_ns)
"""


def test_the_program_sees_the_times_that_the_file_ends_with(user):
    path = user.write("db.py", f"db_password = '{PASSWORD}'\n")
    seen = user.warden("--", "python3", "-c", REWRITE).stdout
    assert user.read("db.py") == f"db_password = '{PASSWORD}'\nx = 1\n"
    assert seen == f"{path.stat().st_mtime_ns} {path.stat().st_ctime_ns}\n"
