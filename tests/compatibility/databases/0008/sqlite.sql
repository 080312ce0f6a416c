BEGIN TRANSACTION;
CREATE TABLE admin_token (
	secret TEXT NOT NULL, 
	CONSTRAINT pk_admin_token PRIMARY KEY (secret)
);
INSERT INTO "admin_token" VALUES('rq-niZkRjkkKhE_m0zkkIzD_2Dqx-idqA4LEjAfkMZRn4A');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0008');
CREATE TABLE api_keys (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	max_in_flight BIGINT, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, tenant TEXT REFERENCES tenants (id), metrics_only BOOLEAN DEFAULT 0 NOT NULL, previous_sha256 TEXT, overlap_ends_at DATETIME, 
	CONSTRAINT pk_api_keys PRIMARY KEY (name)
);
INSERT INTO "api_keys" VALUES('admin','6708d2524f288b501ed90d669f6345bdca184d8827dab6f55e7fb4f3e04f890b',1,NULL,NULL,NULL,'2027-01-01 11:41:49.362000',NULL,'tenant_66400a01e00537d12a41c8e03543829bd94cc',0,NULL,NULL);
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
	ended_at DATETIME, idempotency_key TEXT, request_digest TEXT, purged_at DATETIME, 
	CONSTRAINT pk_batches PRIMARY KEY (id)
);
INSERT INTO "batches" VALUES('batch_66400a27a77d2031dd1658bd8bb6c5898318f','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin','/v1/chat/completions','file-66400a279aea6185ceb73fee0ec15945fb85b','24h',NULL,'{}','ended',2,483,2,1,0,'["HuggingFaceTB/SmolVLM-256M-Instruct"]','completed','[]','{"completed":1,"failed":1,"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"cancelled":0,"expired":0}','file-66400a285acba9442ad50661d2bb5f6c767f1','file-66400a285acd45346f869e0b46784c15d5462','2027-01-01 11:42:28.978000','2027-01-02 11:42:28.978000','2027-01-01 11:42:29.118000',NULL,'2027-01-01 11:42:29.716000','2027-01-01 11:42:29.757000',NULL,NULL,NULL);
CREATE TABLE checkpoints (
	job_id TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	deltas TEXT NOT NULL, 
	CONSTRAINT pk_checkpoints PRIMARY KEY (job_id, attempt, position), 
	CONSTRAINT fk_checkpoints_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "checkpoints" VALUES('resp_66400a20ef5c89b71708fceb7f3150386d87a',1,0,'[[0,0,[9230]," Yes",null,null,null,"",[],null,"",{"prompt_tokens":22,"cached_tokens":9,"completion_tokens":0}]]');
INSERT INTO "checkpoints" VALUES('resp_66400a20ef5c89b71708fceb7f3150386d87a',1,1,'[[0,1,[30],".",null,null,null,"",[],null,"",null]]');
INSERT INTO "checkpoints" VALUES('resp_66400a20ef5c89b71708fceb7f3150386d87a',1,2,'[[0,2,[49279],"",null,null,["stop",null,null],"",[],null,"",null]]');
CREATE TABLE commit_ledger (
	writer TEXT NOT NULL, 
	commits BIGINT NOT NULL, 
	last_seen DATETIME NOT NULL, 
	CONSTRAINT pk_commit_ledger PRIMARY KEY (writer)
);
INSERT INTO "commit_ledger" VALUES('writer-66400a063845cb106218af4b13e2da25bac62',14,'2027-01-01 11:42:00');
INSERT INTO "commit_ledger" VALUES('writer-66400a11412d4c0f8ccc54b0383b371ad5b94',219,'2027-01-01 11:42:30');
CREATE TABLE conversation_items (
	conversation_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	item TEXT, 
	CONSTRAINT pk_conversation_items PRIMARY KEY (conversation_id, position), 
	CONSTRAINT fk_conversation_items_conversation_id FOREIGN KEY(conversation_id) REFERENCES stored_conversations (id)
);
INSERT INTO "conversation_items" VALUES('conv_66400a2686c406b77a2ff3943a4077ea22709',1,'msg_66400a2686f4edd78be5c1d40dfa7b1da3cde',160,'{"id":"msg_66400a2686f4edd78be5c1d40dfa7b1da3cde","type":"message","role":"developer","content":[{"type":"input_text","text":"Be brief."}],"status":"completed"}');
INSERT INTO "conversation_items" VALUES('conv_66400a2686c406b77a2ff3943a4077ea22709',2,'msg_66400a268e27598e840bb1175c94f3104692f',152,'{"id":"msg_66400a268e27598e840bb1175c94f3104692f","type":"message","role":"user","content":[{"type":"input_text","text":"A cat?"}],"status":"completed"}');
INSERT INTO "conversation_items" VALUES('conv_66400a2686c406b77a2ff3943a4077ea22709',3,'msg_66400a268e7a7ab9c880b5e0a816bac386a5c',187,'{"id":"msg_66400a268e7a7ab9c880b5e0a816bac386a5c","type":"message","role":"assistant","content":[{"type":"output_text","text":" No.","annotations":[],"logprobs":[]}],"status":"completed"}');
CREATE TABLE file_chunks (
	file_id TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_file_chunks PRIMARY KEY (file_id, start), 
	CONSTRAINT fk_file_chunks_file_id FOREIGN KEY(file_id) REFERENCES files (id)
);
INSERT INTO "file_chunks" VALUES('file-66400a279aea6185ceb73fee0ec15945fb85b',0,X'7B22637573746F6D5F6964223A2022676F6F64222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20347D7D0A7B22637573746F6D5F6964223A2022626164222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20342C2022746F705F70223A20377D7D0A');
INSERT INTO "file_chunks" VALUES('file-66400a285acba9442ad50661d2bb5f6c767f1',0,X'7B226964223A2262617463685F7265715F363634303061323761373764323033316464313635386264386262366335383938333138662D31222C22637573746F6D5F6964223A22676F6F64222C22726573706F6E7365223A7B227374617475735F636F6465223A3230302C22726571756573745F6964223A2263686174636D706C2D36363430306132376334323262363536636566653566383266653264306262616362333635222C22626F6479223A7B226964223A2263686174636D706C2D36363430306132376334323262363536636566653566383266653264306262616362333635222C226F626A656374223A22636861742E636F6D706C6574696F6E222C2263726561746564223A313739383830333734392C226D6F64656C223A2248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C2263686F69636573223A5B7B22696E646578223A302C226D657373616765223A7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A222048656C6C6F222C227265667573616C223A6E756C6C7D2C226C6F6770726F6273223A6E756C6C2C2266696E6973685F726561736F6E223A226C656E677468227D5D2C227573616765223A7B2270726F6D70745F746F6B656E73223A392C22636F6D706C6574696F6E5F746F6B656E73223A342C22746F74616C5F746F6B656E73223A31332C2270726F6D70745F746F6B656E735F64657461696C73223A7B226361636865645F746F6B656E73223A387D7D2C226D65746164617461223A7B7D7D7D2C226572726F72223A6E756C6C7D0A');
INSERT INTO "file_chunks" VALUES('file-66400a285acd45346f869e0b46784c15d5462',0,X'7B226964223A2262617463685F7265715F363634303061323761373764323033316464313635386264386262366335383938333138662D32222C22637573746F6D5F6964223A22626164222C22726573706F6E7365223A7B227374617475735F636F6465223A3430302C22726571756573745F6964223A6E756C6C2C22626F6479223A7B226572726F72223A7B226D657373616765223A2260746F705F706020697320696E76616C69643A20496E7075742073686F756C64206265206C657373207468616E206F7220657175616C20746F20312E222C2274797065223A22696E76616C69645F726571756573745F6572726F72222C22706172616D223A22746F705F70222C22636F6465223A22696E76616C69645F76616C7565227D7D7D2C226572726F72223A6E756C6C7D0A');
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
INSERT INTO "files" VALUES('file-66400a279aea6185ceb73fee0ec15945fb85b','tenant_66400a01e00537d12a41c8e03543829bd94cc','"requests.jsonl"','batch',483,1,'2027-01-01 11:42:28.954000',NULL);
INSERT INTO "files" VALUES('file-66400a285acba9442ad50661d2bb5f6c767f1','tenant_66400a01e00537d12a41c8e03543829bd94cc','"batch_66400a27a77d2031dd1658bd8bb6c5898318f_output.jsonl"','batch_output',597,1,'2027-01-01 11:42:29.764000',NULL);
INSERT INTO "files" VALUES('file-66400a285acd45346f869e0b46784c15d5462','tenant_66400a01e00537d12a41c8e03543829bd94cc','"batch_66400a27a77d2031dd1658bd8bb6c5898318f_error.jsonl"','batch_output',301,1,'2027-01-01 11:42:29.765000',NULL);
CREATE TABLE fleet (
	id TEXT NOT NULL, 
	oldest_usable_revision TEXT NOT NULL, 
	CONSTRAINT pk_fleet PRIMARY KEY (id)
);
INSERT INTO "fleet" VALUES('81c5a5764ca141a75a818c81c330694a','0002');
CREATE TABLE images (
	sha256 TEXT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_images PRIMARY KEY (sha256)
);
INSERT INTO "images" VALUES('796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01',X'89504E470D0A1A0A0000000D49484452000002000000020008020000007B1A43AD0000073449444154789CEDD7C1090341100431AFB9FC531E07618E59282982FE157D66E60340CF777B00003B0400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A29EED01B73B677B01F08799ED0517F30000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EAD91E70BB99ED0500EFF00000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EA0760790AFF69B6AC070000000049454E44AE426082');
INSERT INTO "images" VALUES('a878d288a07a69cd4676996132a2c271b916f63e444c041bcf4d4cb55fa097f8',X'89504E470D0A1A0A0000000D49484452000002000000020008020000007B1A43AD00000BD849444154789CEDDB5B921C351040D11E07FBDFF2F0E1C061E3795477BD24DD7316000364EA4A35E6EDFDFDFD0140CF8FBB7F0000EE2100005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010F5CFDD3F009CE6EDEDB0BFD4FBFB617F2918860030B9034FF9D7FE2EDAC0B40480795C73D63FEBC39F4A1598810030B0314FFC2DFEF793EB014312000633EFA1FF85DFFFA1C4806108000358F2D0FF8C18300C01E026A943FF3362C0AD04806B39F73FF3EBDF8C12701501E012CEFDED9480AB08006772EEEFA1049C4C00388173FF584AC03904804339FA4FF5F35FAF0C701001E0208EFECBC800071100F671EEDFC577217613005EE5E81F840701AF12009EE7E81F900CF03C01E0198EFEC1C900CF1000B671F44F4406D84600F88EA37F5232C0770480CF39FA1720037C4E00F888A37F3132C04704803F39FA172603FCE9C7DD3F002371FA17F8AFCC7FBC00783C1E0E85184F011E8F8700E0E8EF92813C9F80DA9CFE9881302F802A6BCF2F9E02555E00494E7FFE662A7ABC00622C395FF01488F1022871FAB38539C910800C5BCD76A6A5C127A000CBCC0B7C0E0AF002589DD39F3DCCCFD2046069B697FD4CD1BA7C025A94A5E5403E072DCA0B60454E7FCE60AE962300CBB1A59CC774AD4500D6623F399B195B88DF01ACC25A7219BF12588517C0129CFE5CCFD4CD4F00E6670FB98BD99B9C004CCE06722F133833019899DD6304E6705A02302D5BC7384CE39C04604EF68DD198C90909C0846C1A633299B31180D9D83146663EA7220053B15D8CCF94CE4300E661AF9885599D84004CC2463117133B030198815D6246E6767802303C5BC4BC4CEFD804606CF687D999E18109C0C06C0E6B30C9A3128051D91956629E87240043B22DACC7548F4700C6634F5895D91E8C00004409C0605C91589B091F89008CC46E5060CE872100C3B0157498F63108C018EC0335667E000200102500037015A2C9E4DF4D00EE66072833FFB712805B997EB005F71100802801B88F8B0FFC64176E22003731F1F03B1B710701B8835987BFD98BCB09004094005CCE35073E633BAE2500D732DFF0353B722101008812800BB9DAC01636E52A027015330DDBD9974B08004094005CC275069E656BCE2700005102703E1719788DDD3999009CCC04C31E36E84C020010250067727981FDECD1690400204A004EE3DA0247B14DE7100080280138870B0B1CCB4E9D400000A204E004AE2A70069B75340100881280A3B9A4C079ECD7A10400204A000EE57A0267B365C71100802801388E8B095CC3AE1D440000A204E020AE2470251B770401008812008028013882D7285CCFDEED2600005102B09B6B08DCC5F6ED2300005102B08F0B08DCCB0EEE2000005102001025003B787BC2086CE2AB0400204A0000A204E0555E9D300EFBF81201008812008028017889F7268CC6563E4F0000A20400204A009EE7A50963B29B4F12008028010088120080280178928F8C30321BFA0C01008812008028010088128067F8BC08E3B3A79B0900409400004409004094006CE6C322CCC2B66E23000051020010250000510200102500DBF89D12CCC5CE6E20000051020010250000510200102500005102001025001BF8F36430239BFB1D0100881200802801008812008028010088120080280100881200802801F88EFF9704E6657FBF2400005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500DF797FBFFB27005E657FBF2400005102001025000051020010250000510200102500005102001025001BF87F49604636F73B02001025000051020010250000510200102500005102B08D3F4F0673B1B31B080040940000440900409400004409C0667EA704B3B0ADDB0800409400004409004094003CC38745189F3DDD4C0000A20400204A0000A204E0493E2FC2C86CE8330400204A0000A20400204A009EE723238CC96E3E490000A20400204A005EE2A509A3B195CF13008028010088128057796FC238ECE34B0400204A0000A2046007AF4E18814D7C950000440900409400ECE3ED09F7B2833B0800409400ECE6020277B17DFB08004094001CC13504AE67EF7613008028010088128083788DC2956CDC110400204A008EE34A02D7B06B07110080280138948B099CCD961D470000A204E068AE27701EFB7528010088128013B8A4C0196CD6D10400204A00CEE1AA02C7B253271000802801388D0B0B1CC5369D430000A204E04CAE2DB09F3D3A8D00004409C0C95C5E600F1B742601389F0986D7D89D9309004094005CC245069E656BCE27000051027015D719D8CEBE5C42002E64A6610B9B721501008812806BB9DAC0D7ECC88504E072E61B3E633BAE25000051027007D71CF89BBDB89C00DCC4ACC3EF6CC41D04E03E261E7EB20B371100802801B8958B0FD882FB08C0DD4C3F65E6FF560230003B4093C9BF9B00004409C0185C85A831F303108061D8073A4CFB18046024B68202733E0C01188CDD606D267C240200102500E371456255667B300230247BC27A4CF578046054B6859598E72109C0C0EC0C6B30C9A31280B1D91C666786072600C3B33FCCCBF48E4D0066608B9891B91D9E004CC22E3117133B030198878D62166675120230157BC5F84CE93C046036B68B9199CFA908C084EC18633299B3118039D934466326272400D3B26F8CC334CE49006666EB1881399C96004CCEEE712F13383301989F0DE42E666F7202B0047BC8F54CDDFCFEB9FB07E0203FB7F1EDEDEE9F830047FF2ABC00D66233399B195B88002CC77E721ED3B5160158912DE50CE66A397E07B028BF12E0408EFE4579012CCDDEB29F295A9700ACCEF6B287F9599A4F40013E07F102477F801740867D663BD3D2200025B69A2DCC49864F40313E07F105477F8C1740923DE76FA6A2C70BA0CA53805F1CFD555E006D361F3310E60590E72990E5E8CF13001E8F870CC438FA793C1E3E01F107E74281FFCAFCC70B803F790A2CCCD1CF9F04808FC8C0621CFD7C4400F89C0C2CC0D1CFE70480EFC8C0A41CFD7C4700D8460626E2E8671B01E019323038473FCF10009E27030372F4F33C01E055323008473FAF1200F6F975FA28C1C59CFBEC26001CC483E0328E7E0E22001C4A064EE5E8E75002C0097C173A96739F7308006752823D9CFB9C4C00B884126CE7DCE72A02C0B594E033CE7D2E2700DCE4F7F32E1B03873EB7120006908A81439F610800835932060E7D8624000CEC7FE7E6443D70E2330301601E1F9EAAB757C159CFB40480C97D71FE1ED806A73C2B1200D6E5D4862FFDB8FB0700E01E02001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010250000510200102500005102001025000051020010F52F79C2BB7E93D2295B0000000049454E44AE426082');
CREATE TABLE job_contents (
	job_id TEXT NOT NULL, 
	prompt TEXT, 
	answer TEXT, 
	request TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	options TEXT NOT NULL, 
	outcome TEXT, request_digest TEXT, 
	CONSTRAINT pk_job_contents PRIMARY KEY (job_id), 
	CONSTRAINT fk_job_contents_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_contents" VALUES('embd-66400a0bbce54c5dd71aca36b93c04601fbcc','A cat.','','{"prompts":[{"type":"text","text":"A cat.","images":[]}],"sampling":{"n":1,"max_tokens":0,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"embed","dimensions":4,"truncation":null}','{}','{"encoding_format":"base64"}','{"status":"completed","choices":[{"text":"","token_ids":[],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"J2Ihv6ewUL5QFeg+3KcYPw==","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":0},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-66400a19d3989b91cbab6843c1a5ca463b4f8','user: [image] What is this? � Größe 😀',' The answer is

 The answer is','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":[{"sha256":"796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01","detail":"low"},"What is this? \u0000 Größe 😀"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":2,"max_tokens":3,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":0,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{"topic":"shapes"}','{"include_usage":false}','{"status":"completed","choices":[{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.286858081817627],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null},{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2770084142684937],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868595123291016],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704621434211731],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":87,"cached_tokens":0,"completion_tokens":6},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-66400a200acb7ac0669ea894887add9242435','user: Ring.','ring({})','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Ring."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":{"tools":[{"name":"ring","description":"","parameters":"{\"type\":\"object\",\"additionalProperties\":false}","strict":false,"grammar":null}],"allowed":["ring"],"required":true,"parallel":false},"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":60,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"","token_ids":[44,19324,79,4350,46,198,39428,1245,1799,476,2277,1002,476,24370,1799,4548,109,198,9617,19324,79,4350,46,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[{"id":"call_68d7ac244ee2323393c73a3d","name":"ring","arguments":"{}"}],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[0],"stop_string":null}],"usage":{"prompt_tokens":103,"cached_tokens":3,"completion_tokens":24},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-66400a207680b0de490a744f648a7d40c747a','Once

Twice','assicid

ya','{"prompts":[{"type":"text","text":"Once","images":[]},{"type":"text","text":"Twice","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":1,"show_control_tokens":false},"stream":false,"version":1,"constraint":{"type":"regex","pattern":"[a-z]+","param":"regex"},"echo":{"text":true,"scores_from":0},"task":"generate","dimensions":null,"truncation":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"assicid","token_ids":[25478,311],"logprobs":[{"chosen":["YXNzaWM=",-25.053361892700195],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",0.0]],"text_offset":4,"token_ids":[25478,49189]},{"chosen":["aWQ=",-5.488744735717773],"top":[["Cg==",-2.6010477542877197]],"text_offset":9,"token_ids":[311,198]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"Once","logprobs":[{"chosen":["T25jZQ==",null],"top":[],"text_offset":0,"token_ids":[6403]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null},{"text":"ya","token_ids":[105,81],"logprobs":[{"chosen":["eQ==",-5.829134464263916],"top":[["IGFz",-0.8075222373008728]],"text_offset":5,"token_ids":[105,347]},{"chosen":["YQ==",-6.218016147613525],"top":[["IGFuZA==",-2.2765660285949707]],"text_offset":6,"token_ids":[81,284]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":2,"cached_tokens":0,"text":"Twice","logprobs":[{"chosen":["VHc=",null],"top":[],"text_offset":0,"token_ids":[21476]},{"chosen":["aWNl",-26.587013244628906],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",-7.867782187531702e-6]],"text_offset":2,"token_ids":[569,49189]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":4},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('gen-66400a20977595b2fb4e2a6081b172cbfcfb4','Once','','{"prompts":[{"type":"text","text":"Once","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":{"text":false,"scores_from":null},"task":"generate","dimensions":null,"truncation":null}','{}','{"is_list":false,"spell":false}','{"status":"completed","choices":[{"text":"","token_ids":[49189,49153],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"","logprobs":[]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":1,"cached_tokens":0,"completion_tokens":2},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_66400a20ca5ca21517005e29b043a9d9e2143','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"text":{"format":{"type":"text"}},"tools":[],"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":9,"cached_tokens":3,"completion_tokens":2},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_66400a20ef5c89b71708fceb7f3150386d87a','user: And?',' Yes.','{"without_history":{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["And?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":true,"version":2,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null},"history_start":0}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":"resp_66400a20ca5ca21517005e29b043a9d9e2143","background":true,"max_output_tokens":4,"text":{"format":{"type":"text"}},"tools":[],"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Yes.","token_ids":[9230,30,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":22,"cached_tokens":9,"completion_tokens":3},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_66400a2611e26cab5070a721551147f0330bc','system: Be brief.
user: Sure?',' Yes.','{"without_history":{"prompts":[{"type":"chat","messages":[{"role":"system","parts":["Be brief."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"user","parts":["Sure?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":2,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null},"history_start":1}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":"Be brief.","previous_response_id":"resp_66400a255e974962b5fbe248645021697bf4d","background":false,"max_output_tokens":4,"text":{"format":{"type":"text"}},"tools":[],"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Yes.","token_ids":[9230,30,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":112,"cached_tokens":98,"completion_tokens":3},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_66400a268e7a7ab9c880b5e0a816bac386a5c','user: A cat?',' No.','{"without_history":{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["A cat?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":2,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null},"history_start":0}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"conversation":{"id":"conv_66400a2686c406b77a2ff3943a4077ea22709"},"text":{"format":{"type":"text"}},"tools":[],"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" No.","token_ids":[2838,30,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":18,"cached_tokens":10,"completion_tokens":3},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_66400a26fba463f595e338b5300ca64f4bf39','user: A dog?',' No.','{"without_history":{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["A dog?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":2,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null},"history_start":0}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"conversation":{"id":"conv_66400a2686c406b77a2ff3943a4077ea22709"},"text":{"format":{"type":"text"}},"tools":[],"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" No.","token_ids":[2838,30,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":33,"cached_tokens":18,"completion_tokens":3},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-66400a27c422b656cefe5f82fe2d0bbacb365','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}","ending":"reply","reasoning_effort":null}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279,2,1],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[],"stop_string":null}],"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-66400a287b483d5875e1584729d1a6dcbb93e','Hello','','{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{}','{"include_usage":false}','{"status":"cancelled","choices":[],"usage":{"prompt_tokens":0,"cached_tokens":0,"completion_tokens":0},"error":{"status":400,"code":"cancelled","message":"The request was cancelled.","param":null},"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-66400a288b1d89491239f7b40468be6cc8b7c','Hello',NULL,'{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null,"truncation":null}','{}','{"include_usage":false}',NULL,NULL);
CREATE TABLE job_images (
	job_id TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	CONSTRAINT pk_job_images PRIMARY KEY (job_id, sha256), 
	CONSTRAINT fk_job_images_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_job_images_sha256 FOREIGN KEY(sha256) REFERENCES images (sha256)
);
INSERT INTO "job_images" VALUES('chatcmpl-66400a19d3989b91cbab6843c1a5ca463b4f8','796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01');
CREATE TABLE job_labels (
	job_id TEXT NOT NULL, 
	label TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_job_labels PRIMARY KEY (job_id, label), 
	CONSTRAINT fk_job_labels_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_labels" VALUES('chatcmpl-66400a19d3989b91cbab6843c1a5ca463b4f8','47b6dafb618c667ead4cf5814fb71d770e0925acabb6bfcb0f8136f8602c6ce8','tenant_66400a01e00537d12a41c8e03543829bd94cc','2027-01-01 11:42:14.488000');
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
	outcome_bytes BIGINT, job_version INTEGER DEFAULT '1' NOT NULL, pool TEXT, task TEXT, earlier_usage TEXT, partial_usage TEXT, min_length BIGINT, history_id TEXT CONSTRAINT fk_jobs_history_id REFERENCES turns (id), turn_id TEXT CONSTRAINT fk_jobs_turn_id REFERENCES turns (id), conversation_id TEXT, 
	CONSTRAINT pk_jobs PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES('embd-66400a0bbce54c5dd71aca36b93c04601fbcc','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/embeddings','HuggingFaceTB/SmolLM2-135M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-0b0c6198',0,1,0,1,0,'vm-2452-9a5d3932','d63ff523a805',0,'2027-01-01 11:41:59.721000','2027-01-01','2027-01-01 11:41:59.721000','2126-12-08 11:41:59.721000','2027-01-01 11:41:59.758000','2027-01-01 11:42:00.001000',2.13989933999982895329e+02,1,0,8,3,0,0,341,1,'HuggingFaceTB/SmolLM2-135M-Instruct.9950c50bd9bb','embed',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-66400a19d3989b91cbab6843c1a5ca463b4f8','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:14.488000','2027-01-01','2027-01-01 11:42:14.488000','2126-12-08 11:42:14.488000','2027-01-01 11:42:14.505000','2027-01-01 11:42:20.872000',6.28328879200034862151e+03,2,1,70,87,0,6,1085,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-66400a1feef27828213a3271eeac76c7fe36b','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'purged','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:20.881000','2027-01-01','2027-01-01 11:42:20.881000','2126-12-08 11:42:20.881000','2027-01-01 11:42:20.883000','2027-01-01 11:42:20.980000',9.4511859999784064712e+01,1,0,40,12,3,1,325,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-66400a200acb7ac0669ea894887add9242435','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:20.996000','2027-01-01','2027-01-01 11:42:20.996000','2126-12-08 11:42:20.996000','2027-01-01 11:42:20.998000','2027-01-01 11:42:21.427000',3.63192952999725093832e+02,1,0,132,103,3,24,499,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-66400a207680b0de490a744f648a7d40c747a','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:21.436000','2027-01-01','2027-01-01 11:42:21.436000','2126-12-08 11:42:21.436000','2027-01-01 11:42:21.438000','2027-01-01 11:42:21.556000',7.19334270002036646474e+01,2,0,19,3,0,4,1422,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('gen-66400a20977595b2fb4e2a6081b172cbfcfb4','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/generate','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:21.572000','2027-01-01','2027-01-01 11:42:21.572000','2126-12-08 11:42:21.572000','2027-01-01 11:42:21.574000','2027-01-01 11:42:21.689000',6.0707226999966223957e+01,1,0,9,1,0,2,384,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('resp_66400a20ca5ca21517005e29b043a9d9e2143','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:21.780000','2027-01-01','2027-01-01 11:42:21.780000','2126-12-08 11:42:21.780000','2027-01-01 11:42:21.782000','2027-01-01 11:42:21.919000',8.53257270000540302135e+01,1,0,41,9,3,2,334,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,'resp_66400a20ca5ca21517005e29b043a9d9e2143',NULL);
INSERT INTO "jobs" VALUES('resp_66400a20ef5c89b71708fceb7f3150386d87a','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:21.942000','2027-01-01','2027-01-01 11:42:21.942000','2126-12-08 11:42:21.942000','2027-01-01 11:42:21.950000','2027-01-01 11:42:22.293000',2.37092723999921872746e+02,1,0,76,22,9,3,336,2,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,'resp_66400a20ca5ca21517005e29b043a9d9e2143',NULL,NULL);
INSERT INTO "jobs" VALUES('resp_66400a21545370e2f3b573e5f0feed58d6ba2','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'purged','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:22.351000','2027-01-01','2027-01-01 11:42:22.351000','2126-12-08 11:42:22.351000','2027-01-01 11:42:22.358000','2027-01-01 11:42:26.573000',4.12141690600037691183e+03,1,1,61,75,5,3,332,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('resp_66400a255e974962b5fbe248645021697bf4d','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'purged','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:26.584000','2027-01-01','2027-01-01 11:42:26.584000','2126-12-08 11:42:26.584000','2027-01-01 11:42:26.586000','2027-01-01 11:42:27.181000',4.0902379799990740139e+02,1,1,114,98,1,3,341,2,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('resp_66400a2611e26cab5070a721551147f0330bc','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:27.321000','2027-01-01','2027-01-01 11:42:27.321000','2126-12-08 11:42:27.321000','2027-01-01 11:42:27.329000','2027-01-01 11:42:27.699000',2.42382844000076147494e+02,1,1,150,112,98,3,338,2,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,'resp_66400a255e974962b5fbe248645021697bf4d',NULL,NULL);
INSERT INTO "jobs" VALUES('resp_66400a268e7a7ab9c880b5e0a816bac386a5c','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:27.829000','2027-01-01','2027-01-01 11:42:27.829000','2126-12-08 11:42:27.829000','2027-01-01 11:42:27.842000','2027-01-01 11:42:28.241000',1.75774159999946277821e+02,1,0,59,18,10,3,336,2,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,'turn_66400a268eb19bc1dca2b88b9afed9e3e7dae',NULL,'conv_66400a2686c406b77a2ff3943a4077ea22709');
INSERT INTO "jobs" VALUES('resp_66400a26fba463f595e338b5300ca64f4bf39','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-44600611',0,1,0,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:28.276000','2027-01-01','2027-01-01 11:42:28.276000','2126-12-08 11:42:28.276000','2027-01-01 11:42:28.285000','2027-01-01 11:42:28.887000',4.39813578000212146434e+02,1,0,94,33,18,3,336,2,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,'turn_66400a26fbe7f3a3062f0667371ce0550bb8a',NULL,'conv_66400a2686c406b77a2ff3943a4077ea22709');
INSERT INTO "jobs" VALUES('chatcmpl-66400a27c422b656cefe5f82fe2d0bbacb365','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin','batch_66400a27a77d2031dd1658bd8bb6c5898318f','z000000001',NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','batch','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-2479-2d8b9e05','a2eaeed93213',0,'2027-01-01 11:42:29.098000','2027-01-01','2027-01-01 11:42:29.193000','2027-01-02 11:42:28.982000','2027-01-01 11:42:29.207000','2027-01-01 11:42:29.701000',1.19860528000117483315e+02,1,0,41,9,8,4,340,1,'HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-66400a287b483d5875e1584729d1a6dcbb93e','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','cancelled','cancelled',400,'kept',NULL,0,1,1,0,0,NULL,NULL,1,'2027-01-01 11:42:29.844000','2027-01-01','2027-01-01 11:42:29.844000','2126-12-08 11:42:29.844000',NULL,'2027-01-01 11:42:29.872000',NULL,1,0,10,0,0,0,NULL,1,'later','generate',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-66400a288b1d89491239f7b40468be6cc8b7c','tenant_66400a01e00537d12a41c8e03543829bd94cc','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','queued',NULL,NULL,'kept',NULL,1,1,1,0,0,NULL,NULL,0,'2027-01-01 11:42:29.910000','2027-01-01','2027-01-01 11:42:29.910000','2126-12-08 11:42:29.910000',NULL,NULL,NULL,1,0,10,NULL,NULL,NULL,NULL,1,'later','generate',NULL,NULL,NULL,NULL,NULL,NULL);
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
CREATE TABLE pending_turns (
	job_id TEXT NOT NULL, 
	conversation_id TEXT NOT NULL, 
	items TEXT NOT NULL, 
	options TEXT NOT NULL, 
	outcome TEXT, 
	CONSTRAINT pk_pending_turns PRIMARY KEY (job_id), 
	CONSTRAINT fk_pending_turns_conversation_id FOREIGN KEY(conversation_id) REFERENCES stored_conversations (id)
);
INSERT INTO "pending_turns" VALUES('resp_66400a26fba463f595e338b5300ca64f4bf39','conv_66400a2686c406b77a2ff3943a4077ea22709','[{"id":"msg_66400a26fa353151dc9161d0d965882335aa8","type":"message","role":"user","content":[{"type":"input_text","text":"A dog?"}],"status":"completed"}]','{}',NULL);
CREATE TABLE stored_conversations (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	changed_at DATETIME NOT NULL, 
	CONSTRAINT pk_stored_conversations PRIMARY KEY (id)
);
INSERT INTO "stored_conversations" VALUES('conv_66400a2686c406b77a2ff3943a4077ea22709','tenant_66400a01e00537d12a41c8e03543829bd94cc','{"topic":"cats"}','2027-01-01 11:42:27.799000','2027-01-01 11:42:28.280000');
CREATE TABLE tasks (
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	leased BOOLEAN NOT NULL, 
	lease BIGINT NOT NULL, 
	CONSTRAINT pk_tasks PRIMARY KEY (kind, subject)
);
INSERT INTO "tasks" VALUES('announcements','','','2027-01-01 11:42:31.132000',0,17);
INSERT INTO "tasks" VALUES('retention','','','2027-01-01 11:42:34.373000',0,5);
CREATE TABLE tenants (
	id TEXT NOT NULL, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	max_in_flight BIGINT, 
	CONSTRAINT pk_tenants PRIMARY KEY (id)
);
INSERT INTO "tenants" VALUES('default',NULL,NULL,NULL);
INSERT INTO "tenants" VALUES('tenant_66400a01e00537d12a41c8e03543829bd94cc',NULL,NULL,NULL);
CREATE TABLE turn_images (
	turn_id TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	CONSTRAINT pk_turn_images PRIMARY KEY (turn_id, sha256), 
	CONSTRAINT fk_turn_images_turn_id FOREIGN KEY(turn_id) REFERENCES turns (id), 
	CONSTRAINT fk_turn_images_sha256 FOREIGN KEY(sha256) REFERENCES images (sha256)
);
INSERT INTO "turn_images" VALUES('resp_66400a21545370e2f3b573e5f0feed58d6ba2','a878d288a07a69cd4676996132a2c271b916f63e444c041bcf4d4cb55fa097f8');
CREATE TABLE turns (
	id TEXT NOT NULL, 
	parent_id TEXT, 
	root_id TEXT NOT NULL, 
	messages TEXT NOT NULL, 
	CONSTRAINT pk_turns PRIMARY KEY (id), 
	CONSTRAINT fk_turns_parent_id FOREIGN KEY(parent_id) REFERENCES turns (id)
);
INSERT INTO "turns" VALUES('resp_66400a20ca5ca21517005e29b043a9d9e2143',NULL,'resp_66400a20ca5ca21517005e29b043a9d9e2143','[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}]');
INSERT INTO "turns" VALUES('resp_66400a21545370e2f3b573e5f0feed58d6ba2',NULL,'resp_66400a21545370e2f3b573e5f0feed58d6ba2','[{"role":"user","parts":[{"sha256":"a878d288a07a69cd4676996132a2c271b916f63e444c041bcf4d4cb55fa097f8","detail":"low"}],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" 1"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}]');
INSERT INTO "turns" VALUES('resp_66400a255e974962b5fbe248645021697bf4d','resp_66400a21545370e2f3b573e5f0feed58d6ba2','resp_66400a21545370e2f3b573e5f0feed58d6ba2','[{"role":"user","parts":["What is it?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" A circle"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}]');
INSERT INTO "turns" VALUES('turn_66400a268eb19bc1dca2b88b9afed9e3e7dae',NULL,'turn_66400a268eb19bc1dca2b88b9afed9e3e7dae','[{"role":"system","parts":["Be brief."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}]');
INSERT INTO "turns" VALUES('turn_66400a26fbe7f3a3062f0667371ce0550bb8a','turn_66400a268eb19bc1dca2b88b9afed9e3e7dae','turn_66400a268eb19bc1dca2b88b9afed9e3e7dae','[{"role":"user","parts":["A cat?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" No."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}]');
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
INSERT INTO "webhook_endpoints" VALUES('whe_66400a28ad145beb28cc4ce435358abffdef8','tenant_66400a01e00537d12a41c8e03543829bd94cc','{"name":"mine","url":"http://127.0.0.1:45473/hook","event_types":["batch.expired"]}','whsec_FYwAEzfHKD1RcDUxt8hKyFCsomPKidktjZNznVE0AwQ=',NULL,NULL,'2027-01-01 11:42:30.053000','2027-01-01 11:42:30.053000');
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
	last_seen DATETIME NOT NULL, pool TEXT, fingerprint TEXT, sampling_defaults TEXT, job_version INTEGER DEFAULT '1' NOT NULL, max_length BIGINT, aliases TEXT, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES('vm-2479-2d8b9e05','HuggingFaceTB/SmolVLM-256M-Instruct','HuggingFaceTB/SmolVLM-256M-Instruct','vm',2479,'cpu','generate',1,8192,16,11650,'stopped',0,0,'2027-01-01 11:42:13.446000','2027-01-01 11:42:30.599000','HuggingFaceTB/SmolVLM-256M-Instruct.c89e213c79a9','a2eaeed93213','{}',3,8192,NULL);
INSERT INTO "workers" VALUES('gone','later','s','host',1,'cpu','generate',0,64,4,64,'stopped',0,0,'2027-01-01 11:42:29.818000','2027-01-01 11:42:29.818000','later','','{}',3,64,NULL);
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
CREATE INDEX ix_jobs_released_lines ON jobs (tenant, finished_at) WHERE rank IS NOT NULL AND key_name IS NOT NULL AND dispatch != 0;
CREATE UNIQUE INDEX ix_batches_idempotency_key ON batches (tenant, idempotency_key);
CREATE INDEX ix_batches_input_file_id ON batches (input_file_id);
CREATE INDEX ix_batches_unpurged ON batches (ended_at) WHERE purged_at IS NULL;
CREATE INDEX ix_turns_parent_id ON turns (parent_id);
CREATE INDEX ix_turn_images_sha256 ON turn_images (sha256);
CREATE INDEX ix_jobs_history_id ON jobs (history_id) WHERE history_id IS NOT NULL;
CREATE INDEX ix_jobs_turn_id ON jobs (turn_id) WHERE turn_id IS NOT NULL;
CREATE INDEX ix_jobs_partly_purged ON jobs (id) WHERE content = 'purged' AND (history_id IS NOT NULL OR turn_id IS NOT NULL);
CREATE INDEX ix_stored_conversations_changed_at ON stored_conversations (changed_at);
CREATE UNIQUE INDEX ix_conversation_items_id ON conversation_items (id, conversation_id);
CREATE INDEX ix_pending_turns_conversation_id ON pending_turns (conversation_id);
CREATE INDEX ix_jobs_of_conversation ON jobs (conversation_id, id) WHERE conversation_id IS NOT NULL AND history_id IS NOT NULL;
CREATE VIEW conversations AS
    SELECT id, created_at, model, key_name, prompt, answer, history_id AS previous_id,
           conversation_id
    FROM jobs JOIN job_contents ON job_id = id
    WHERE content = 'kept';
COMMIT;
