"""Ways in which a secret is written, and text of training code that only looks like one."""

import random
import string

_CHANCE = random.Random(0)


def drawn(length, alphabet=string.ascii_letters + string.digits):
    """Made here, so that no scanner takes this file for a leak."""
    return "".join(_CHANCE.choices(alphabet, k=length))


HEX = "0123456789abcdef"
KEYS = [drawn(32), drawn(40, HEX), drawn(12), f"{drawn(13)}/{drawn(7)}+{drawn(18)}"]
PASSWORDS = [*KEYS, "hunter2", "swordfish", "Tr0ub4dor!3", "20240117"]

# `{}` is a password, which may be any word.
OF_A_PASSWORD = r"""
python train.py --secret {} --epochs 3
python train.py --password={}
python train.py --db-password '{}'
python train.py --hf_token {}
python train.py --wandb-key "{}"
python train.py model.lr=0.1 +logger.api_key={}
Command '['python', 'up.py', '--api-key', '{}']' returned non-zero exit status 1.
["upload", "--access-token={}", "--fast"]
Namespace(lr=0.1, hub_token='{}', seed=1)
connect(host="db", passwd="{}")
wandb.login(key="{}")
client = OpenAI(api_key="{}")
api_key: str = "{}"
{{"clientSecret": "{}", "n": 1}}
"{{\"password\": \"{}\"}}"
{{'AWS_SECRET_ACCESS_KEY': '{}', 'HOME': '/root'}}
  password: {}
aws_secret_access_key = {}
MYSQL_PWD={} mysql -h db
+ export PGPASSWORD={}
declare -x DB_PASS="{}"
$env:HF_TOKEN = "{}"
set WANDB_API_KEY={}
os.environ["OPENAI_API_KEY"] = "{}"
os.environ.setdefault("COMET_API_KEY", "{}")
parser.add_argument("--api_key", type=str, default="{}")
<password>{}</password>
│ api_key │ {} │
  wandb_api_key ................... {}
//registry.example.org/:_authToken={}
Authorization: Token {}
Authorization: Basic {}
curl -H "Authorization: Bearer {}" https://example.org
headers={{'Proxy-Authorization': 'Basic {}'}}
send: b'GET / HTTP/1.1\r\nX-Api-Key: {}\r\nAccept: */*'
PRIVATE-TOKEN: {}
Cookie: theme=dark; session={}
Set-Cookie: sid={}; Path=/
https://me:{}@example.org/simple
git+https://oauth2:{}@git.example.org/a/b.git@main
redis://:{}@cache:6379/0
postgresql+psycopg2://me:{}@db:5432/runs
Server=db;Uid=me;Pwd={};Database=runs
DefaultEndpointsProtocol=https;AccountName=a;AccountKey={};EndpointSuffix=core.windows.net
host=db user=me password={} dbname=runs
https://a.blob.core.windows.net/c/m.pt?sv=2022-11-02&sp=r&sig={}
https://a.example.org/m.pt?se=2025&amp;sig={}&amp;sp=r
https://b.s3.amazonaws.com/m.pt?X-Amz-Expires=3600&X-Amz-Signature={}
https://b.s3.amazonaws.com/m.pt?X-Amz-Security-Token={}&x-id=GetObject
https://storage.googleapis.com/b/m.pt?X-Goog-Signature={}
https://b.oss-cn-beijing.aliyuncs.com/m.pt?Expires=1700000000&Signature={}
https://example.org/in?next=https%3A%2F%2Fa.example.org%2Fm%3Fsv%3D1%26sig%3D{}
http://localhost:8888/lab?token={}
curl -sS -u me:{} https://example.org
sshpass -p {} ssh node1
docker login -u me -p {} registry.example.org
mysql -u root -p{} runs
machine api.wandb.ai login user password {}
requests.get(url, auth=("me", "{}"))
密码：{}
python train.py --token {}
TOKEN={}
""".strip().split("\n")
OF_A_PASSWORD += ["\x1b[33mpassword\x1b[0m=\x1b[32m'{}'\x1b[0m", "['train.py',\n '--secret',\n '{}']"]

# `{}` is a key, which its name alone does not give away.
OF_A_KEY = r"""
Client(key="{}")
load("org/model", token="{}")
python train.py --key {}
python train.py --token {}
MY_SERVICE_KEY={}
token: {}
ENV HF_TOKEN {}
Incorrect API key provided: {}
aws configure set aws_secret_access_key {}
set_api_key("{}")
https://maps.example.org/api?key={}&v=3
https://b.s3.amazonaws.com/m.pt?X-Amz-Credential={}%2F20250101
https://b.oss-cn-beijing.aliyuncs.com/m.pt?OSSAccessKeyId={}
sent Bearer {} to the server
""".strip().split("\n")

TOKENS = [
    *(start + drawn(34) for start in ("hf_", "ghp_", "sk-", "sk-proj-", "sk-ant-api03-", "AIza", "nvapi-")),
    *(start + drawn(22) for start in ("glpat-", "github_pat_", "xoxb-123-", "LTAI", "wandb_v1_")),
    "AKIA" + drawn(16, string.ascii_uppercase),
    f"eyJ{drawn(20)}.eyJ{drawn(30)}.{drawn(43)}",
]

LOOK_ALIKES = r"""
trainer = Trainer(model, tokenizer=tokenizer, max_new_tokens=512)
pad_token="<pad>", eos_token='</s>', unk_token="[UNK]", bos_token='<|endoftext|>'
Setting `pad_token_id` to `eos_token_id`:50256 for open-end generation.
DEFAULT_IMAGE_TOKEN = "<image>"
--tokenizer_name bert-base-uncased --max_tokens 4096 --placeholder_token sks-style1
tokens/s: 15234.5 | ms/token: 12.53 | num_tokens=1048576 | token_acc: 0.9132
Token indices sequence length is longer than the specified maximum (1045 > 512)
Unexpected token: expected one of these
LoadImaged(key="image"), Lambda(keys=["img", "gt_semantic_seg"]), get(key="lidar2img")
get(key="resnet50"), get(key="layer4"), hotkey=ctrl+shift+1, mr rkey=0x1a2b3c4d
KeyError: 'module.backbone.layer1.0.conv1.weight'
Missing key(s) in state_dict: "encoder.layer.0.attention.self.key.weight", "fc.bias".
unexpected key in source state_dict: fc.weight, fc.bias
size mismatch for key: backbone.layer4.2.conv3x3.weight
names.sort(key=len); sorted(files, key=lambda x: x[0]); max(d, key=d.get)
attention(query=q, key=key_states, value=v, key_padding_mask=mask)
(key): Linear(in_features=768, out_features=768, bias=True)
key: torch.Size([2, 8, 1024, 64]) key : shape=(2, 4096, 8, 40) (torch.float16)
store->get('0') got error while waiting for key: store_based_barrier_key:1
dispatch key: AutogradCUDA
from_pretrained(name, token=token, use_auth_token=True, api_key=args.api_key)
login(token=os.environ["HF_TOKEN"]); connect(password=getpass())
hub_token=<HUB_TOKEN>, push_to_hub_token=None
export HF_TOKEN=$HF_TOKEN WANDB_API_KEY=${KEY}
usage: train.py [--api-key API_KEY] [--token TOKEN] [--password-file FILE]
the following arguments are required: --token, --password
pass --token to log in, or set HF_TOKEN in your environment
FATAL: password authentication failed for user "me"
PWD=/home/me/project OLDPWD=/home/me SSH_AUTH_SOCK=/tmp/ssh-Xk3j9aB2/agent.1
GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/service.json TOKENIZERS_PARALLELISM=false
forward pass: 12.5ms, backward_pass=True, first pass: done
commit 3f786850e387550fdab836ed7e6dc881de23001b
git+https://github.com/a/b.git@3f786850e387550fdab836ed7e6dc881de23001b
ssh://git@github.com/a/b.git and git@github.com:a/b.git
docker://nvcr.io/nvidia/pytorch:24.01-py3@sha256:3f786850e387550fdab836ed7e6dc881de23001b
tcp://127.0.0.1:29500 http://proxy:3128/a@b
undefined symbol: _ZN3c104impl23ExcludeDispatchKeyGuardC1ENS_11DispatchKeyE
c10::impl::DispatchKey::Autograd, signature: aten::add.Tensor(Tensor self)
from huggingface_hub import hf_hub_download, hf_raise_for_status
pip install sk-learn sk-video==1.1.10 task-specific-head-v2 torch==2.5.1+cu124
Signal 11 (SIGSEGV) received by PID 4321; sigma=0.25, signal: 9
GPU-8f6e1c2a-3b4d-4e5f-9a0b-1c2d3e4f5a6b
['username', 'password', 'email']
""".strip().split("\n")
