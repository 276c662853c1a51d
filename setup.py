"""The package's metadata, for pip and for colcon. `constraints.txt` pins the versions."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "dualbr_ros"
SHARED = [*Path("launch").glob("*.launch.py"), *Path("config").rglob("*.*"), Path("package.xml")]

setup(
    name=NAME,
    version="0.1.0",
    description="Sharp high-rate frames from a global-shutter and a rolling-shutter camera",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{NAME}*"]),
    package_data={"": ["*.safetensors", "*.html", "*.css", "*.js", "*.j2"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        *((str(Path("share", NAME, path.parent)), [str(path)]) for path in sorted(SHARED)),
    ],
    install_requires=[
        "av>=17.1",
        "gtsam>=4.3a1",  # the last for Python 3.10
        "jinja2>=3",
        "lz4>=4",
        "mcap>=1.2",
        "numba>=0.62",
        "numpy>=1.26",
        "opencv-python-headless>=4.8",
        "pillow>=10",
        "psutil>=5.9",
        "pydantic>=2.5",
        "rosbags>=0.11",
        "ruamel.yaml>=0.18",
        "safetensors>=0.4",
        "scipy>=1.11",
        "torch>=2.5.0a0",  # NVIDIA's build for JetPack 6, which pip must not replace
        "tqdm>=4.60",
        "zstandard>=0.19",
    ],
    extras_require={
        # Community builds of ROS 2 for a machine that has none. Never beside a sourced ROS.
        "ros": [
            "ros-jazzy-rclpy[fastrtps]==7.1.6",
            "ros-jazzy-diagnostic-msgs==5.3.6",
            "ros-jazzy-nav-msgs==5.3.6",
            "ros-jazzy-sensor-msgs==5.3.6",
            "ros-jazzy-std-srvs==5.3.6",
        ],
        # The fused GPU kernels, for torch's CUDA 13. numba-cuda 0.30 still uses `np.row_stack`.
        "cuda": ["numba-cuda[cu13]>=0.30.4; sys_platform == 'linux'", "numpy<2.5"],
        "lpips": ["lpips>=0.1.4"],
        "models": ["transformers>=5"],
        "test": ["hypothesis", "pytest"],  # by this, `colcon test` knows to run pytest
        "train": ["tensorboard>=2.14"],
        "dev": [
            "evo",
            "hypothesis",
            "import-linter",
            "matplotlib",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-image",
            "setuptools<80",  # for colcon, whose --symlink-install runs `setup.py develop`
        ],
    },
    entry_points={
        "console_scripts": [
            "dualbr = dualbr_ros.cli.main:main",
            "camera_node = dualbr_ros.nodes.__main__:camera",
            "player_node = dualbr_ros.nodes.__main__:player",
            "reconstruct_node = dualbr_ros.nodes.__main__:reconstruct",
            "depth_node = dualbr_ros.nodes.__main__:depth",
            "segmentation_node = dualbr_ros.nodes.__main__:segmentation",
            "slam_node = dualbr_ros.nodes.__main__:slam",
        ]
    },
)
