BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE api_keys (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	max_in_flight BIGINT, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, 
	CONSTRAINT pk_api_keys PRIMARY KEY (name)
);
INSERT INTO "api_keys" VALUES('admin','1820efbc1b60194050a2fd4442832274a53e39673ea66183b68d948468576af7',1,NULL,NULL,NULL,'2026-12-29 03:38:03.889000',NULL);
CREATE TABLE batch_lines (
	batch_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	custom_id TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	job_id TEXT, 
	refusal TEXT, 
	CONSTRAINT pk_batch_lines PRIMARY KEY (batch_id, number), 
	CONSTRAINT fk_batch_lines_batch_id FOREIGN KEY(batch_id) REFERENCES batches (id)
);
CREATE TABLE batches (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	key_name TEXT, 
	endpoint TEXT NOT NULL, 
	input_file_id TEXT NOT NULL, 
	completion_window TEXT NOT NULL, 
	output_lifetime INTEGER, 
	metadata TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	cursor INTEGER NOT NULL, 
	checked_bytes BIGINT NOT NULL, 
	lines INTEGER NOT NULL, 
	refused INTEGER NOT NULL, 
	failures INTEGER NOT NULL, 
	models TEXT NOT NULL, 
	ending TEXT, 
	errors TEXT NOT NULL, 
	totals TEXT, 
	output_file_id TEXT, 
	error_file_id TEXT, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, 
	in_progress_at DATETIME, 
	cancelling_at DATETIME, 
	finalizing_at DATETIME, 
	ended_at DATETIME, 
	CONSTRAINT pk_batches PRIMARY KEY (id)
);
INSERT INTO "batches" VALUES('batch_663bd86c2397bef756486d1f7227c35bfbb04','key:admin','admin','/v1/chat/completions','file-663bd86c1f4f1340f5be9ddb923d5bec106fd','24h',NULL,'{}','ended',2,483,2,1,0,'["HuggingFaceTB/SmolVLM-256M-Instruct"]','completed','[]','{"completed":1,"failed":1,"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4}}','file-663bd86cc5775813bafae2362afc5c202715f','file-663bd86cc57986bb9a8c5146d55653e4da0ae','2026-12-29 03:38:41.109000','2026-12-30 03:38:41.109000','2026-12-29 03:38:41.158000',NULL,'2026-12-29 03:38:41.772000','2026-12-29 03:38:41.793000');
CREATE TABLE checkpoints (
	job_id TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	deltas TEXT NOT NULL, 
	CONSTRAINT pk_checkpoints PRIMARY KEY (job_id, attempt, position), 
	CONSTRAINT fk_checkpoints_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "checkpoints" VALUES('resp_663bd86bb4977d2861b34fedda32d5fdadf98',1,0,'[[0,0,[1073]," How",null,null,null,"",[],null,""]]');
INSERT INTO "checkpoints" VALUES('resp_663bd86bb4977d2861b34fedda32d5fdadf98',1,1,'[[0,1,[288]," to",null,null,null,"",[],null,""]]');
INSERT INTO "checkpoints" VALUES('resp_663bd86bb4977d2861b34fedda32d5fdadf98',1,2,'[[0,2,[1928]," give",null,null,null,"",[],null,""],[0,3,[253]," a",null,null,["length",null],"",[],null,""]]');
CREATE TABLE file_chunks (
	file_id TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_file_chunks PRIMARY KEY (file_id, start), 
	CONSTRAINT fk_file_chunks_file_id FOREIGN KEY(file_id) REFERENCES files (id)
);
INSERT INTO "file_chunks" VALUES('file-663bd86c1f4f1340f5be9ddb923d5bec106fd',0,X'7B22637573746F6D5F6964223A2022676F6F64222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20347D7D0A7B22637573746F6D5F6964223A2022626164222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20342C2022746F705F70223A20377D7D0A');
INSERT INTO "file_chunks" VALUES('file-663bd86cc5775813bafae2362afc5c202715f',0,X'7B226964223A2262617463685F7265715F363633626438366332333937626566373536343836643166373232376333356266626230342D31222C22637573746F6D5F6964223A22676F6F64222C22726573706F6E7365223A7B227374617475735F636F6465223A3230302C22726571756573745F6964223A2263686174636D706C2D36363362643836633264623338333266373633336230623964343132346665313239393633222C22626F6479223A7B226964223A2263686174636D706C2D36363362643836633264623338333266373633336230623964343132346665313239393633222C226F626A656374223A22636861742E636F6D706C6574696F6E222C2263726561746564223A313739383531353532312C226D6F64656C223A2248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C2263686F69636573223A5B7B22696E646578223A302C226D657373616765223A7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A222048656C6C6F222C227265667573616C223A6E756C6C7D2C226C6F6770726F6273223A6E756C6C2C2266696E6973685F726561736F6E223A226C656E677468227D5D2C227573616765223A7B2270726F6D70745F746F6B656E73223A392C22636F6D706C6574696F6E5F746F6B656E73223A342C22746F74616C5F746F6B656E73223A31332C2270726F6D70745F746F6B656E735F64657461696C73223A7B226361636865645F746F6B656E73223A387D7D2C226D65746164617461223A7B7D7D7D2C226572726F72223A6E756C6C7D0A');
INSERT INTO "file_chunks" VALUES('file-663bd86cc57986bb9a8c5146d55653e4da0ae',0,X'7B226964223A2262617463685F7265715F363633626438366332333937626566373536343836643166373232376333356266626230342D32222C22637573746F6D5F6964223A22626164222C22726573706F6E7365223A7B227374617475735F636F6465223A3430302C22726571756573745F6964223A6E756C6C2C22626F6479223A7B226572726F72223A7B226D657373616765223A2260746F705F706020697320696E76616C69643A20496E7075742073686F756C64206265206C657373207468616E206F7220657175616C20746F20312E222C2274797065223A22696E76616C69645F726571756573745F6572726F72222C22706172616D223A22746F705F70222C22636F6465223A22696E76616C69645F76616C7565227D7D7D2C226572726F72223A6E756C6C7D0A');
CREATE TABLE files (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	filename TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	visible BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME, 
	CONSTRAINT pk_files PRIMARY KEY (id)
);
INSERT INTO "files" VALUES('file-663bd86c1f4f1340f5be9ddb923d5bec106fd','key:admin','"requests.jsonl"','batch',483,1,'2026-12-29 03:38:41.096000',NULL);
INSERT INTO "files" VALUES('file-663bd86cc5775813bafae2362afc5c202715f','key:admin','"batch_663bd86c2397bef756486d1f7227c35bfbb04_output.jsonl"','batch_output',597,1,'2026-12-29 03:38:41.794000',NULL);
INSERT INTO "files" VALUES('file-663bd86cc57986bb9a8c5146d55653e4da0ae','key:admin','"batch_663bd86c2397bef756486d1f7227c35bfbb04_error.jsonl"','batch_output',301,1,'2026-12-29 03:38:41.794000',NULL);
CREATE TABLE images (
	sha256 TEXT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_images PRIMARY KEY (sha256)
);
INSERT INTO "images" VALUES('796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01',X'89504E470D0A1A0A0000000D49484452000002000000020008020000007B1A43AD0000073449444154789CEDD7C1090341100431AFB9FC531E07618E59282982FE157D66E60340CF777B00003B0400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A29EED01B73B677B01F08799ED0517F30000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EAD91E70BB99ED0500EFF00000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EA0760790AFF69B6AC070000000049454E44AE426082');
CREATE TABLE job_contents (
	job_id TEXT NOT NULL, 
	prompt TEXT, 
	answer TEXT, 
	request TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	options TEXT NOT NULL, 
	outcome TEXT, 
	CONSTRAINT pk_job_contents PRIMARY KEY (job_id), 
	CONSTRAINT fk_job_contents_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_contents" VALUES('embd-663bd856dd9753b3145647957d42071f3a2cd','A cat.','','{"prompts":[{"type":"text","text":"A cat.","images":[]}],"sampling":{"n":1,"max_tokens":0,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"embed","dimensions":4}','{}','{"encoding_format":"base64"}','{"status":"completed","choices":[{"text":"","token_ids":[],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"J2Ihv6ewUL5QFeg+3KcYPw==","label":""}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":0},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('chatcmpl-663bd86655c983db43d871825780c9d877ab2','user: [image] What is this? � Größe 😀',' The answer is

 The answer is','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":[{"sha256":"796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01","detail":"low"},"What is this? \u0000 Größe 😀"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":2,"max_tokens":3,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":0,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{"topic":"shapes"}','{"include_usage":false}','{"status":"completed","choices":[{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.286858081817627],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""},{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868595123291016],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":87,"cached_tokens":0,"completion_tokens":6},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('chatcmpl-663bd86aa412dbb78646b51e30451991ba3b8','user: Ring.','ring({})','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Ring."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":{"tools":[{"name":"ring","description":"","parameters":"{\"type\":\"object\",\"additionalProperties\":false}","strict":false}],"allowed":["ring"],"required":true,"parallel":false},"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":60,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"","token_ids":[44,19324,79,4350,46,198,39428,1245,1799,476,2277,1002,476,24370,1799,4548,109,198,9617,19324,79,4350,46,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[{"id":"call_21b2b9cdfefc282a22e05055","name":"ring","arguments":"{}"}],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":103,"cached_tokens":3,"completion_tokens":24},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('cmpl-663bd86b20756891c2e3d2d03f0cdfe7e623d','Once

Twice','assicid

ya','{"prompts":[{"type":"text","text":"Once","images":[]},{"type":"text","text":"Twice","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":1,"show_control_tokens":false},"stream":false,"version":1,"constraint":{"type":"regex","pattern":"[a-z]+","param":"regex"},"echo":{"text":true,"scores_from":0},"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"assicid","token_ids":[25478,311],"logprobs":[{"chosen":["YXNzaWM=",-25.053361892700195],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",0.0]],"text_offset":4,"token_ids":[25478,49189]},{"chosen":["aWQ=",-5.488744735717773],"top":[["Cg==",-2.6010477542877197]],"text_offset":9,"token_ids":[311,198]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"Once","logprobs":[{"chosen":["T25jZQ==",null],"top":[],"text_offset":0,"token_ids":[6403]}]},"reasoning_tokens":0,"vector":"","label":""},{"text":"ya","token_ids":[105,81],"logprobs":[{"chosen":["eQ==",-5.829134464263916],"top":[["IGFz",-0.8075222373008728]],"text_offset":5,"token_ids":[105,347]},{"chosen":["YQ==",-6.218016147613525],"top":[["IGFuZA==",-2.2765660285949707]],"text_offset":6,"token_ids":[81,284]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":2,"cached_tokens":0,"text":"Twice","logprobs":[{"chosen":["VHc=",null],"top":[],"text_offset":0,"token_ids":[21476]},{"chosen":["aWNl",-26.587013244628906],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",-7.867782187531702e-6]],"text_offset":2,"token_ids":[569,49189]}]},"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":4},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('gen-663bd86b41bbe567aae19d8e590d452d77584','Once','

','{"prompts":[{"type":"text","text":"Once","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":{"text":false,"scores_from":null},"task":"generate","dimensions":null}','{}','{"is_list":false,"spell":false}','{"status":"completed","choices":[{"text":"\n\n","token_ids":[49189,1116],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"","logprobs":[]},"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":1,"cached_tokens":0,"completion_tokens":2},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('resp_663bd86b90cc3b61266bb89eaebaee74443d6','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"store":true,"temperature":1,"top_p":1,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":9,"cached_tokens":3,"completion_tokens":2},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('resp_663bd86bb4977d2861b34fedda32d5fdadf98','user: Hello
assistant:  Hello
user: And?',' How to give a','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"user","parts":["And?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":true,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"store":true,"temperature":1,"top_p":1,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":"resp_663bd86b90cc3b61266bb89eaebaee74443d6","background":true,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" How to give a","token_ids":[1073,288,1928,253],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":22,"cached_tokens":9,"completion_tokens":4},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('chatcmpl-663bd86c2db3832f7633b0b9d4124fe129963','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":0.0,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279,2,1],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":""}],"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"error":null,"version":1}');
INSERT INTO "job_contents" VALUES('cmpl-663bd86cd1405fe730d83068f484ad4dac244','Hello','','{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"cancelled","choices":[],"usage":{"prompt_tokens":0,"cached_tokens":0,"completion_tokens":0},"error":{"status":400,"code":"cancelled","message":"The request was cancelled.","param":null},"version":1}');
INSERT INTO "job_contents" VALUES('cmpl-663bd86cdea4e943a4657d03ebec5f0ef253c','Hello',NULL,'{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1,"top_p":1,"top_k":0,"min_p":0,"seed":null,"frequency_penalty":0,"presence_penalty":0,"repetition_penalty":1,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}',NULL);
CREATE TABLE job_images (
	job_id TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	CONSTRAINT pk_job_images PRIMARY KEY (job_id, sha256), 
	CONSTRAINT fk_job_images_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_job_images_sha256 FOREIGN KEY(sha256) REFERENCES images (sha256)
);
INSERT INTO "job_images" VALUES('chatcmpl-663bd86655c983db43d871825780c9d877ab2','796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01');
CREATE TABLE job_labels (
	job_id TEXT NOT NULL, 
	label TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_job_labels PRIMARY KEY (job_id, label), 
	CONSTRAINT fk_job_labels_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_labels" VALUES('chatcmpl-663bd86655c983db43d871825780c9d877ab2','47b6dafb618c667ead4cf5814fb71d770e0925acabb6bfcb0f8136f8602c6ce8','key:admin','2026-12-29 03:38:35.028000');
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	key_name TEXT, 
	batch_id TEXT, 
	rank TEXT, 
	idempotency_key TEXT, 
	endpoint TEXT NOT NULL, 
	model TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	status TEXT NOT NULL, 
	error_code TEXT, 
	error_status INTEGER, 
	content TEXT NOT NULL, 
	reply_to TEXT, 
	announce BOOLEAN NOT NULL, 
	dispatch INTEGER NOT NULL, 
	confirmed BOOLEAN NOT NULL, 
	attempts INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	worker TEXT, 
	fingerprint TEXT, 
	cancel_requested BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	day DATE NOT NULL, 
	dispatched_at DATETIME NOT NULL, 
	deadline DATETIME NOT NULL, 
	started_at DATETIME, 
	finished_at DATETIME, 
	prefill_ms FLOAT, 
	choices INTEGER NOT NULL, 
	images INTEGER NOT NULL, 
	estimated_tokens BIGINT NOT NULL, 
	prompt_tokens BIGINT, 
	cached_tokens BIGINT, 
	completion_tokens BIGINT, 
	outcome_bytes BIGINT, 
	CONSTRAINT pk_jobs PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES('embd-663bd856dd9753b3145647957d42071f3a2cd','key:admin','admin',NULL,NULL,NULL,'/v1/embeddings','HuggingFaceTB/SmolLM2-135M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-6d13414a',0,1,0,1,0,'vm-18643-dca8','52672a7d0872014d',0,'2026-12-29 03:38:18.807000','2026-12-29','2026-12-29 03:38:18.807000','2126-12-05 03:38:18.807000','2026-12-29 03:38:18.816000','2026-12-29 03:38:18.931000',1.06159464000029402086e+02,1,0,0,3,0,0,304);
INSERT INTO "jobs" VALUES('chatcmpl-663bd86655c983db43d871825780c9d877ab2','key:admin','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:35.028000','2026-12-29','2026-12-29 03:38:35.028000','2126-12-05 03:38:35.028000','2026-12-29 03:38:35.041000','2026-12-29 03:38:39.369000',4.23457727799996064277e+03,2,1,0,87,0,6,1011);
INSERT INTO "jobs" VALUES('chatcmpl-663bd86a7f99fd6e516988dc2c9af9e49543a','key:admin','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'purged','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:39.389000','2026-12-29','2026-12-29 03:38:39.389000','2126-12-05 03:38:39.389000','2026-12-29 03:38:39.393000','2026-12-29 03:38:39.530000',1.34854601999904843978e+02,1,0,0,12,3,1,288);
INSERT INTO "jobs" VALUES('chatcmpl-663bd86aa412dbb78646b51e30451991ba3b8','key:admin','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:39.542000','2026-12-29','2026-12-29 03:38:39.542000','2126-12-05 03:38:39.542000','2026-12-29 03:38:39.544000','2026-12-29 03:38:40.038000',4.25567301000228326302e+02,1,0,0,103,3,24,461);
INSERT INTO "jobs" VALUES('cmpl-663bd86b20756891c2e3d2d03f0cdfe7e623d','key:admin','admin',NULL,NULL,NULL,'/v1/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:40.047000','2026-12-29','2026-12-29 03:38:40.047000','2126-12-05 03:38:40.047000','2026-12-29 03:38:40.050000','2026-12-29 03:38:40.168000',7.42028250001567357685e+01,2,0,0,3,0,4,1348);
INSERT INTO "jobs" VALUES('gen-663bd86b41bbe567aae19d8e590d452d77584','key:admin','admin',NULL,NULL,NULL,'/generate','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:40.183000','2026-12-29','2026-12-29 03:38:40.183000','2126-12-05 03:38:40.183000','2026-12-29 03:38:40.185000','2026-12-29 03:38:40.308000',7.42893850001564715057e+01,1,0,0,1,0,2,350);
INSERT INTO "jobs" VALUES('resp_663bd86b90cc3b61266bb89eaebaee74443d6','key:admin','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-2174bda0',0,1,0,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:40.508000','2026-12-29','2026-12-29 03:38:40.508000','2126-12-05 03:38:40.508000','2026-12-29 03:38:40.511000','2026-12-29 03:38:40.643000',8.02752790000340610276e+01,1,0,0,9,3,2,297);
INSERT INTO "jobs" VALUES('resp_663bd86bb4977d2861b34fedda32d5fdadf98','key:admin','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:40.657000','2026-12-29','2026-12-29 03:38:40.657000','2126-12-05 03:38:40.657000','2026-12-29 03:38:40.661000','2026-12-29 03:38:41.032000',2.18581926000297244172e+02,1,0,0,22,9,4,314);
INSERT INTO "jobs" VALUES('chatcmpl-663bd86c2db3832f7633b0b9d4124fe129963','key:admin','admin','batch_663bd86c2397bef756486d1f7227c35bfbb04','z000000001',NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','batch','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-18666-b8c9','0344c4a5d549231c',0,'2026-12-29 03:38:41.151000','2026-12-29','2026-12-29 03:38:41.226000','2026-12-30 03:38:41.110000','2026-12-29 03:38:41.230000','2026-12-29 03:38:41.497000',7.1004769999944983283e+01,1,0,0,9,8,4,303);
INSERT INTO "jobs" VALUES('cmpl-663bd86cd1405fe730d83068f484ad4dac244','key:admin','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','cancelled','cancelled',400,'kept',NULL,0,1,1,0,0,NULL,NULL,1,'2026-12-29 03:38:41.820000','2026-12-29','2026-12-29 03:38:41.820000','2126-12-05 03:38:41.820000',NULL,'2026-12-29 03:38:41.829000',NULL,1,0,0,0,0,0,NULL);
INSERT INTO "jobs" VALUES('cmpl-663bd86cdea4e943a4657d03ebec5f0ef253c','key:admin','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','queued',NULL,NULL,'kept',NULL,1,1,1,0,0,NULL,NULL,0,'2026-12-29 03:38:41.875000','2026-12-29','2026-12-29 03:38:41.875000','2126-12-05 03:38:41.875000',NULL,NULL,NULL,1,0,0,NULL,NULL,NULL,NULL);
CREATE TABLE past_attempts (
	job_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	worker TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME NOT NULL, 
	ending TEXT NOT NULL, 
	CONSTRAINT pk_past_attempts PRIMARY KEY (job_id, number), 
	CONSTRAINT fk_past_attempts_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
CREATE TABLE tasks (
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	leased BOOLEAN NOT NULL, 
	lease BIGINT NOT NULL, 
	CONSTRAINT pk_tasks PRIMARY KEY (kind, subject)
);
INSERT INTO "tasks" VALUES('announcements','','','2026-12-29 03:38:43.169000',0,9);
INSERT INTO "tasks" VALUES('retention','','','2026-12-29 03:39:34.940000',0,2);
CREATE TABLE webhook_deliveries (
	id TEXT NOT NULL, 
	endpoint_id TEXT NOT NULL, 
	event TEXT NOT NULL, 
	failures INTEGER NOT NULL, 
	CONSTRAINT pk_webhook_deliveries PRIMARY KEY (id)
);
CREATE TABLE webhook_endpoints (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	old_secret TEXT, 
	old_secret_until DATETIME, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT pk_webhook_endpoints PRIMARY KEY (id)
);
INSERT INTO "webhook_endpoints" VALUES('whe_663bd86ceca1783b72e4a1cadcfa513929493','key:admin','{"name":"mine","url":"http://127.0.0.1:32955/hook","event_types":["batch.expired"]}','whsec_hluT1uV0hcvjpM3JAGhJCUxDmkB2eNztd80FBbuJzC4=',NULL,NULL,'2026-12-29 03:38:41.932000','2026-12-29 03:38:41.932000');
CREATE TABLE workers (
	id TEXT NOT NULL, 
	model TEXT NOT NULL, 
	source TEXT NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	device TEXT NOT NULL, 
	task TEXT NOT NULL, 
	accepts_images BOOLEAN NOT NULL, 
	context_length INTEGER NOT NULL, 
	slots INTEGER NOT NULL, 
	kv_total BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	running INTEGER NOT NULL, 
	kv_used BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen DATETIME NOT NULL, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES('vm-18666-b8c9','HuggingFaceTB/SmolVLM-256M-Instruct','HuggingFaceTB/SmolVLM-256M-Instruct','vm',18666,'cpu','generate',1,8192,16,11650,'stopped',0,0,'2026-12-29 03:38:34.653000','2026-12-29 03:38:42.172000');
INSERT INTO "workers" VALUES('gone','later','s','host',1,'cpu','generate',0,64,4,64,'stopped',0,0,'2026-12-29 03:38:41.812000','2026-12-29 03:38:41.812000');
CREATE INDEX ix_jobs_active ON jobs (worker) WHERE finished_at IS NULL AND dispatch > 0;
CREATE INDEX ix_jobs_created_at ON jobs (created_at);
CREATE INDEX ix_jobs_held ON jobs (batch_id, model, tenant, rank, created_at) WHERE finished_at IS NULL AND dispatch = 0;
CREATE UNIQUE INDEX ix_jobs_idempotency_key ON jobs (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX ix_jobs_kept ON jobs (created_at) WHERE content = 'kept';
CREATE INDEX ix_jobs_of_batch ON jobs (batch_id, status) WHERE batch_id IS NOT NULL;
CREATE INDEX ix_jobs_listed ON jobs (created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_of_tenant ON jobs (tenant, created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_of_model ON jobs (model, created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_unsuccessful ON jobs (created_at, status) WHERE error_code IS NOT NULL;
CREATE INDEX ix_jobs_ended ON jobs (finished_at) WHERE completion_tokens IS NOT NULL;
CREATE INDEX ix_jobs_usage ON jobs (day, model, key_name, prompt_tokens, cached_tokens, completion_tokens) WHERE completion_tokens IS NOT NULL;
CREATE INDEX ix_jobs_spent ON jobs (key_name, finished_at) WHERE key_name IS NOT NULL AND finished_at IS NOT NULL AND rank IS NULL;
CREATE INDEX ix_jobs_transient ON jobs (finished_at) WHERE content = 'transient' AND batch_id IS NULL;
CREATE INDEX ix_jobs_unannounced ON jobs (finished_at) WHERE announce = true AND finished_at IS NOT NULL;
CREATE INDEX ix_job_labels_label ON job_labels (label, created_at, tenant);
CREATE INDEX ix_job_images_sha256 ON job_images (sha256);
CREATE INDEX ix_files_created_at ON files (created_at);
CREATE INDEX ix_files_expires_at ON files (expires_at);
CREATE INDEX ix_files_of_tenant ON files (tenant, created_at);
CREATE INDEX ix_batches_error_file_id ON batches (error_file_id);
CREATE INDEX ix_batches_of_tenant ON batches (tenant, created_at);
CREATE INDEX ix_batches_output_file_id ON batches (output_file_id);
CREATE INDEX ix_batches_stage ON batches (stage);
CREATE UNIQUE INDEX ix_batch_lines_custom_id ON batch_lines (batch_id, custom_id);
CREATE INDEX ix_webhook_endpoints_of_tenant ON webhook_endpoints (tenant, created_at);
CREATE INDEX ix_tasks_due_at ON tasks (kind, due_at);
CREATE VIEW request_log AS
        SELECT id, created_at, endpoint, model, key_name, batch_id, status, error_code, worker,
               attempts, images, prompt_tokens, cached_tokens, completion_tokens,
               round((julianday(started_at) - julianday(created_at)) * 86400000) AS queue_ms,
               round((julianday(started_at) - julianday(created_at)) * 86400000) + round(prefill_ms) AS first_token_ms,
               round((julianday(finished_at) - julianday(created_at)) * 86400000) AS total_ms,
               day, finished_at
        FROM jobs;
CREATE VIEW conversations AS
        SELECT id, created_at, model, key_name, prompt, answer
        FROM jobs JOIN job_contents ON job_id = id
        WHERE content = 'kept';
CREATE VIEW usage_daily AS
        SELECT day, model, key_name, count(*) AS requests,
               CAST(sum(prompt_tokens) AS bigint) AS prompt_tokens,
               CAST(sum(cached_tokens) AS bigint) AS cached_tokens,
               CAST(sum(completion_tokens) AS bigint) AS completion_tokens
        FROM jobs
        WHERE completion_tokens IS NOT NULL
        GROUP BY day, model, key_name;
CREATE VIEW attempt_log AS
        SELECT job_id AS id, number AS attempt, worker, started_at, ended_at, ending
        FROM past_attempts
        UNION ALL
        SELECT id, attempts, worker, started_at, finished_at, status
        FROM jobs
        WHERE worker IS NOT NULL;
CREATE VIEW worker_status AS
        SELECT id AS worker, model, host, pid, device,
               CASE WHEN state = 'stopped' OR last_seen > strftime('%Y-%m-%d %H:%M:%f', 'now', '-15 seconds')
                    THEN state ELSE 'lost' END AS state,
               running, slots, kv_used, kv_total, started_at, last_seen
        FROM workers;
CREATE INDEX ix_jobs_lines ON jobs (batch_id, created_at) WHERE lane = 'batch';
COMMIT;
