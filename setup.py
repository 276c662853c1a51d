from setuptools import find_packages, setup

setup(
    name="dualbr_ros",
    version="0.1.0",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["dualbr_ros*"]),
    entry_points={"console_scripts": ["dualbr = dualbr_ros.cli.main:main"]},
)
