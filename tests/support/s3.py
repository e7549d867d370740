"""A real S3 server on loopback, with one bucket that anyone may read over HTTP."""

import json
import subprocess
from contextlib import contextmanager

import requests
import s3fs
from support.projects import wait_for
from support.servers import free_port

KEY, SECRET = "the-access-key", "the-secret-key"
READABLE = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}


def _is_ready(address):
    try:
        return requests.get(f"{address}/minio/health/cluster", timeout=5).ok
    except requests.ConnectionError:
        return False


@contextmanager
def s3_server(program, folder):
    """The variables that lead to it."""
    host = f"127.0.0.1:{free_port()}"
    env = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
    command = [program, "server", "--quiet", "--address", host, folder / "data"]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: _is_ready(f"http://{host}"))
            files = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=f"http://{host}")
            files.mkdir("bucket")
            policy = {
                "Version": "2012-10-17",
                "Statement": [READABLE | {"Resource": "arn:aws:s3:::bucket/*"}],
            }
            files.call_s3("put_bucket_policy", Bucket="bucket", Policy=json.dumps(policy))
            yield {
                "AWS_ENDPOINT_URL": f"http://{host}",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()
