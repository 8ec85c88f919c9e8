"""Writes notebooks as Jupyter does."""

import nbformat
from nbformat import v4

# A notebook for torch 1.1. Cell 3 imports what has gone, and cell 5 uses `np.float`.
OLD = [
    v4.new_markdown_cell("# 训练 <b>"),
    "%matplotlib inline\n!pip install -q torch==1.1.0 \\\n    einops",
    "import numpy as np\nimport torch\nfrom torch._six import container_abcs",
    "%%bash\necho np.float > made.txt",
    "%env RATE=0.01\nsize = 8\nlisted = !echo {size} $size\nassert listed == ['8 8'], listed\n"
    "images = torch.from_numpy(np.random.rand(64, size).astype(np.float)).float()  # 数据",
    "%%time\nimport os\nmodel = torch.nn.Linear(8, 4).cuda()\n"
    "optimizer = torch.optim.SGD(model.parameters(), float(os.environ['RATE']))\n"
    "for step in range(10):\n    optimizer.zero_grad()\n"
    "    %time loss = model(images.cuda()).pow(2).mean()\n    loss.backward()\n    optimizer.step()\n"
    "display(isinstance([], container_abcs.Iterable))",
]


def notebook(*cells):
    made = [v4.new_code_cell(one) if isinstance(one, str) else one for one in cells]
    for number, cell in enumerate(made):
        cell["id"] = f"c{number}"
    return nbformat.writes(v4.new_notebook(cells=made)) + "\n"


def write(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(notebook(*cells), encoding="utf-8")
    return path


def sources(text):
    return [cell.source for cell in nbformat.reads(text, 4).cells]
